/* The functions of libdrm_amdgpu that the runtime calls. A device's handle is its `struct gpu`.
 *
 * The real ones ask sysfs and fstat what kind of node they were given, which a file cannot pass.
 */

#include "stand_in.h"

EXPORT int amdgpu_device_initialize(int file, u32 *major, u32 *minor, struct gpu **handle) {
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        if (gpu->opened != file) continue;
        /* The caller closes its own descriptor. */
        if (!gpu->kept) gpu->kept = fcntl(file, F_DUPFD_CLOEXEC, 3);
        *major = 3, *minor = 57, *handle = gpu;
        return 0;
    }
    return -EBADF;
}

/* Each caller gets a descriptor of its own, since some releases close it and others do not. */
EXPORT int amdgpu_device_get_fd(struct gpu *gpu) { return fcntl(gpu->kept, F_DUPFD_CLOEXEC, 3); }

EXPORT int amdgpu_device_deinitialize(struct gpu *gpu) { return gpu ? 0 : -EINVAL; }

EXPORT const char *amdgpu_get_marketing_name(struct gpu *gpu) {
    return gpu ? "Virtual GPU (executes no kernel)" : 0;
}

EXPORT int amdgpu_query_gpu_info(struct gpu *gpu, u32 *info) {
    /* The size of `struct amdgpu_gpu_info` and the places of two fields, all in words. */
    enum { WORDS = 104, FAMILY = 3, COUNTER_KILOHERTZ = 18 };
    if (!gpu) return -EINVAL;
    memset(info, 0, WORDS * sizeof *info);
    info[FAMILY] = gpu->family;
    info[COUNTER_KILOHERTZ] = 100000;
    return 0;
}

/* The real ones would take our handle for theirs, and crash. */
#define UNKNOWN(name) \
    EXPORT void name(void) { unknown_request(#name, 0); }

UNKNOWN(amdgpu_bo_alloc)
UNKNOWN(amdgpu_bo_import)
UNKNOWN(amdgpu_bo_va_op_raw)
UNKNOWN(amdgpu_create_bo_from_user_mem)
UNKNOWN(amdgpu_cs_ctx_create)
UNKNOWN(amdgpu_cs_ctx_create2)
UNKNOWN(amdgpu_device_initialize2)
UNKNOWN(amdgpu_query_firmware_version)
UNKNOWN(amdgpu_query_heap_info)
UNKNOWN(amdgpu_query_hw_ip_count)
UNKNOWN(amdgpu_query_hw_ip_info)
UNKNOWN(amdgpu_query_info)
UNKNOWN(amdgpu_query_sensor_info)
UNKNOWN(amdgpu_va_range_alloc)
