/* Part of probe.c: one action of comgr. The words are
 *
 *   ACTION LANGUAGE ISA LINKS_DEVICE_LIBRARIES COUNT OPTION... [KIND NAME FILE]...
 *
 * Each result is written to the current folder as "result-KIND-INDEX", with two and three digits.
 */

static void add_input(handle set, int kind, const char *name, const char *path) {
    enum { SEEK_END = 2, PROT_READ = 1, MAP_PRIVATE = 2 };
    handle data;
    int file = open(path, 0);
    long size = lseek(file, 0, SEEK_END);
    char *bytes = size ? mmap(0, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
    if (bytes == (char *)-1) fail("cannot read an input");
    close(file);
    MUST(amd_comgr_create_data, kind, &data);
    if (size) MUST(amd_comgr_set_data, data, size, bytes);
    MUST(amd_comgr_set_data_name, data, name);
    MUST(amd_comgr_data_set_add, set, data);
}

static void write_results(handle set, int kind) {
    size_t count = 0, size;
    TRY(amd_comgr_action_data_count, set, kind, &count);
    for (size_t index = 0; index < count && index < 1000; index++) {
        handle data;
        char name[] = "result-00-000";
        name[7] += kind / 10, name[8] += kind % 10;
        name[10] += index / 100, name[11] += index / 10 % 10, name[12] += index % 10;
        MUST(amd_comgr_action_data_get_data, set, kind, index, &data);
        if (TRY(amd_comgr_get_data, data, &size, 0)) size = 0;
        char *bytes = calloc(size + 1, 1);
        if (size) MUST(amd_comgr_get_data, data, &size, bytes);
        write_file(name, bytes, size);
    }
}

static void action(char **words) {
    enum { KINDS = 0x20 };
    handle settings, inputs, results;
    int count = atoi(words[4]);
    MUST(amd_comgr_create_action_info, &settings);
    MUST(amd_comgr_action_info_set_language, settings, atoi(words[1]));
    if (*words[2]) MUST(amd_comgr_action_info_set_isa_name, settings, words[2]);
    if (atoi(words[3])) MUST(amd_comgr_action_info_set_device_lib_linking, settings, 1);
    MUST(amd_comgr_action_info_set_option_list, settings, words + 5, count);
    MUST(amd_comgr_create_data_set, &inputs);
    MUST(amd_comgr_create_data_set, &results);
    for (char **input = words + 5 + count; *input; input += 3)
        add_input(inputs, atoi(input[0]), input[1], input[2]);
    MUST(amd_comgr_do_action, atoi(words[0]), settings, inputs, results);
    for (int kind = 1; kind < KINDS; kind++) write_results(results, kind);
}
