// What comgr includes: Khronos' interface, with readSpirv leading to the adapter.
#pragma once
#include "from_spirv.h"

#define readSpirv readSpirvForAmdgpu
