# shellcheck shell=bash disable=SC2016
# The objects that every random tree is linked from.
mkdir stubs
cd stubs || exit
for name in a b c old; do
    echo "int $name;" | cc -fPIC -c -xc - -o $name.o
    echo "extern int $name; int *use_$name = &$name;" | cc -fPIC -c -xc - -o use-$name.o
    ld -shared $name.o -soname lib$name.so.1 -o lib$name.so.1
done
echo 'void _start() { __asm__("mov $60, %eax; xor %edi, %edi; syscall"); }' | cc -c -xc - -o start.o
echo 'void *dlopen(); int main(int n, char **words) { return !dlopen(words[1], 2); }' | cc -w -xc - -o open
# The same, with no start files, so that ld alone can link it.
echo '.globl _start; _start: mov 16(%rsp), %rdi; mov $2, %esi; call dlopen@PLT
      xor %edi, %edi; test %rax, %rax; sete %dil; mov $60, %eax; syscall' | as -o by-name.o
