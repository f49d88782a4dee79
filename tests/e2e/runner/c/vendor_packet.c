/* Launches the kernel of the file k.co as HIP does on gfx1250, with the packet format that
 * the argument gives. The launch depends on a signal, and must wait for it.
 */

#include <fcntl.h>
#include <hsa/hsa.h>
#include <stdlib.h>
#include <unistd.h>

struct packet {
    uint16_t header;
    uint8_t format, geometry[29];
    uint64_t kernel_object, arguments;
    hsa_signal_t dependency, completion;
};

static hsa_status_t keep_last(hsa_agent_t agent, void *last) {
    *(hsa_agent_t *)last = agent;
    return HSA_STATUS_SUCCESS;
}

int main(int count, char **words) {
    hsa_agent_t gpu;
    hsa_code_object_reader_t reader;
    hsa_executable_t code;
    hsa_executable_symbol_t kernel;
    hsa_queue_t *queue;
    hsa_init();
    hsa_iterate_agents(keep_last, &gpu);
    hsa_code_object_reader_create_from_file(open("k.co", O_RDONLY), &reader);
    hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, 0, &code);
    hsa_executable_load_agent_code_object(code, gpu, reader, 0, 0);
    hsa_executable_freeze(code, 0);
    hsa_executable_get_symbol_by_name(code, "by_vendor_packet.kd", &gpu, &kernel);
    hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, 0, 0, 0, 0, &queue);

    struct packet *packet = queue->base_address;
    hsa_signal_t before, done;
    hsa_signal_create(1, 0, 0, &before);
    hsa_signal_create(1, 0, 0, &done);
    hsa_executable_symbol_get_info(kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet->kernel_object);
    packet->format = atoi(words[count - 1]);
    packet->dependency = before;
    packet->completion = done;
    packet->header = HSA_PACKET_TYPE_VENDOR_SPECIFIC;
    hsa_queue_store_write_index_screlease(queue, 1);

    usleep(50000);
    int has_waited = hsa_signal_load_scacquire(done) == 1;
    hsa_signal_store_screlease(before, 0);
    while (hsa_signal_load_scacquire(done)) usleep(1000);
    return !has_waited;
}
