/* GPUs and their frameworks. These come before the host's allocators, whose words they share. */
#include "diagnose/rules.h"

const char MEANS_FAULTY_DEVICE[] = "the GPU is faulty";

/* Nodes and users' folders are often named after their GPUs. A folder of source code does count. */
#define NO_PLACE                                                                                   \
    "(?![\\w.-]*/"                                                                                 \
    "(?!\\S*\\.(?:cu?|cc|cpp|cuh|h|hpp)\\b)|[\\w.-]*:\\d+\\]|(?-i:(?<=gpu))-[\\w-]*\\d)"
#define DEVICE                                                                                     \
    "(?:\\b(?:GPU|CUDA|VRAM|HIP|ROCm|XPU|MPS|TPU|HBM|accelerator|OpenCL|Vulkan|device)" NO_PLACE   \
    "(?:\\b|_))"
#define LACKS                                                                                      \
    "(?:out.of.memory|(?:(?:not|n't)(?: have)? (?:enough|sufficient)|insufficient)"                \
    "(?= (?:[\\w-]+ ){0,2}(?:mem|VRAM))|"                                                          \
    "(?:fail(?:ed|ure)?|unable|could ?n.t|can ?n.t) (?:to )?(?:m?alloc\\w*|reserve)|"              \
    "alloc\\w* (?:fail|error))"

static const struct rule rules[] = {
    {ROLE_CAUSE, STATUS_INTERRUPTED, MEANS_FAULTY_DEVICE,
     "uncorrectable (?:ECC|NVLink)|ECC_?UNCORRECTABLE|NVLINK_?UNCORRECTABLE|fallen off the bus|"
     "GPU is lost|GPU_IS_LOST|GPU requires reset|Unable to determine the device handle for GPU|"
     "Xid\\b.*: (?:48|63|64|74|79|94|95)\\b|HW Exception by GPU|"
     "\\bGPU Hang\\b|ECC error detected|double bit ECC"},

    {ROLE_CAUSE, STATUS_INTERRUPTED, "another process had the GPU, as in exclusive mode",
     "devices?(?:\\(s\\))? (?:is/are|are|is) busy or unavailable|cudaErrorDevicesUnavailable|"
     "CUDA_ERROR_DEVICE_UNAVAILABLE|exclusive-thread device already in use"},
    {ROLE_CAUSE, STATUS_ERROR,
     "JAX takes one name for its memory fraction, and the program sets the other; add --env "
     "XLA_PYTHON_CLIENT_MEM_FRACTION= to have snug use the newer one",
     "XLA_CLIENT_MEM_FRACTION is specified together"},

    /* Host memory, reported through a device's runtime. */
    {ROLE_CAUSE, STATUS_OUT_OF_MEMORY, NULL,
     "alloc\\w* \\d+ bytes on host|(?:could not|failed to|unable to) allocate "
     ".{0,30}(?:pinned|page.locked)|"
     "(?:(?:cuda|hip)(?:HostAlloc|MallocHost|HostMalloc|HostRegister)|cuMemHostAlloc|"
     "cuMemAllocHost)"
     ".*(?:fail|out.of.memory|MemoryAllocation)|OUT_OF_HOST_MEMORY|ErrorOutOfHostMemory|"
     "OOM when allocating.*(?:device:CPU|by allocator (?:cpu|mklcpu|\\w+_host))|"
     "Out of host memory|DefaultCPUAllocator|Kokkos.*\"?Host(?:Space)?\"? (?:memory space "
     ")?failed"},

    /* PyTorch, and the CUDA and HIP runtimes and libraries */
    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "(?:CUDA|HIP|XPU|MPS backend|GPU|NPU)(?: (?:runtime |driver )?(?:error|failure))?[ "
     ":(\\d)']*out.of.memory|"
     "(?:torch|cuda|memory|c10)[.:]+OutOfMemoryError|(?:cuda|hip)Error(?:MemoryAllocation|"
     "OutOfMemory)|"
     "(?:CUDA|HIP)_ERROR_OUT_OF_MEMORY|STATUS_(?:INTERNAL_ERROR_DEVICE_)?ALLOC(?:ATION)?_FAILED|"
     "CUFFT_ALLOC_FAILED|rocblas_status_memory_error|miopenStatusAllocFailed|"
     "HSA_STATUS_ERROR_OUT_OF_RESOURCES|\\b(?:cuda|hip)Malloc\\w*\\b.{0,60}(?:fail|out of memory)|"
     "(?:fail\\w*|error).{0,30}\\b(?:(?:cuda|hip)Malloc|cuMemAlloc)(?!.*(?:illegal|invalid|no "
     "CUDA|driver))|"
     "GPUassert: out of memory|CUDA OOM\\b"},
    /* JAX, XLA, TensorFlow and ONNX Runtime */
    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "RESOURCE.?EXHAUSTED.*(?:out of memory|allocat|OOM)|OOM when allocating|"
     "Ran out of memory in memory space hbm|Dst tensor is not initialized|"
     "BFCArena.*(?:Failed to allocate|Available memory of)|GPU_\\d+_bfc\\) ran out of memory|"
     "Out of memory while trying to allocate|(?-i:ResourceExhaustedError)(?!.*space left)(?::| "
     "\\()"},
    /* CuPy, RAPIDS, vLLM, OpenCL, Vulkan, oneAPI, Julia, Paddle, Kokkos */
    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "Out of memory allocating [\\d,]+ bytes \\(allocated so far|rmm::(?:out_of_memory|bad_alloc)|"
     "bad_alloc: (?:out_of_memory|CUDA|RMM)|No available memory for the cache blocks|"
     "larger than the (?:available KV cache|maximum number of tokens that can be stored in KV)|"
     "Free memory on device .* is less than desired|MEM_OBJECT_ALLOCATION_FAILURE|"
     "OUT_OF_DEVICE_MEMORY|OutOfDeviceMemory|Out ?of ?(?:GPU|device|video) ?memory|"
     "Out of memory error on GPU|Error creating array \\w+: .*\\(2\\)"},
    /* Vulkan, Metal, Direct3D, OpenGL, WebGPU, SYCL, OpenACC, OpenMP offload, ggml and TensorRT */
    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "vk(?:AllocateMemory|Create(?:Buffer|Image))\\W+failed\\W+-2\\b|"
     "CommandBuffer(?:Callback)?ErrorOutOfMemory|\\[metal::malloc\\]|\\bGL_OUT_OF_MEMORY|"
     "\\bwgpu\\b.*(?:out of memory|not enough "
     "memory)|(?:ZE|UR|PI)_(?:RESULT_)?ERROR_OUT_OF_RESOURCES|"
     "cl(?:CreateBuffer|Enqueue\\w+)\\b.{0,40}(?<![\\w.])-4\\b|cuMemAlloc\\w* returned error 2\\b|"
     "Out of memory allocating \\d+ bytes of device|(?:CUDA|HIP|cudaError_t)(?: runtime)? "
     "(?:error|failure)(?: code)?[ :=(#]+2\\b(?![.:]\\d)|"
     "failed to allocate (?:CUDA|ROCm|Vulkan|SYCL|Metal)\\w* buffer|"
     "\\[TRT\\].*(?:OutOfMemory|out of memory)|Cuda Runtime \\(out of memory|"
     "CUDA_OUT_OF_MEMORY|OPTIX_ERROR_DEVICE_OUT_OF|System is out of GPU|NV_ERR_NO_MEMORY"},
    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "^(?!.*(?:space left|driver version|\\b(?:host|CPU|RAM|disk)\\b|Errno 12|Cannot allocate "
     "memory$))"
     "(?=.*(?:mem|alloc|VRAM))(?:.*" DEVICE ".{0,80}" LACKS "|.*" LACKS ".{0,60}" DEVICE ")"},

    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "^(?=.*out of memory)(?!.*\\b(?:host|CPU)\\b).*(?:\\.(?:cuh?|hip)\\b|[/_ "
     "](?:cuda|gpu)" NO_PLACE "[_:]|launching kernel)"},

    {ROLE_CAUSE, STATUS_OUT_OF_VRAM, NULL,
     "(?-i:\\b(?:[Cc]uda|CUDA|cu|[Hh]ip|[Gg]pu|GPU|cublas|cudnn|cufft)[A-Z][a-z]).{0,120}out of "
     "memory|"
     "(?:not enough|insufficient) (?:\\w+ )?(?:GPU (?:memory|RAM)|VRAM|device memory|video "
     "memory)\\b"},

    {ROLE_FAULT, STATUS_ERROR, NULL,
     "illegal memory access|device-side assert|block: \\[[\\d,]+\\], thread: .*Assertion|"
     "no kernel image is available|misaligned address"},
};

const struct rule_family rules_device = {rules, ARRAY_LEN(rules)};
