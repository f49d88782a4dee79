/* Loads modules and ignores every error. A number chooses the device; `mem:FILE` is loaded from
 * memory, and `rm:FILE` is deleted afterwards. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int hipSetDevice(int), hipModuleLoad(void **, char *), hipModuleLoadData(void **, void *);

int main(int count, char **words) {
    static _Alignas(4096) char image[1 << 20];
    void *module;
    for (char *word; (word = *++words);) {
        if (!word[1]) hipSetDevice(atoi(word));
        else if (!strncmp(word, "rm:", 3)) hipModuleLoad(&module, word + 3), remove(word + 3);
        else if (strncmp(word, "mem:", 4)) hipModuleLoad(&module, word);
        else if (fread(image, 1, sizeof image, fopen(word + 4, "r"))) hipModuleLoadData(&module, image);
    }
}
