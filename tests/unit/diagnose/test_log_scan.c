/* Logs in the wording of real programs, and what each shows. */
#include "unit.h"

#include "base/show.h"
#include "diagnose/diagnose.h"

struct log_case {
    const char *why, *log;
};

static void read_log(struct diagnoser *diagnoser, const char *log, int exit_code,
                     struct verdict *verdict)
{
    struct evidence evidence = {.exit_code = exit_code, .log = log, .log_length = strlen(log)};
    diagnose(diagnoser, &evidence, verdict);
}

/* Each must read the same with exit 1 and with no exit status at all. */
static void expect_all(const struct log_case *cases, size_t count, enum status want)
{
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(NULL, NULL);
    int wrong = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        AUTO(verdict_free) struct verdict verdict = {0};
        read_log(diagnoser, cases[i / 2].log, i % 2 ? -1 : 1, &verdict);
        if (verdict.status == want)
            continue;
        print_error("%s: %s (%s)\n", cases[i / 2].why, status_name(verdict.status), verdict.detail);
        wrong++;
    }
    assert_int_equal(wrong, 0);
}

TEST(host_memory_errors_are_recognised)
{
    static const struct log_case cases[] = {
        {"pinning, by its frame", "  File \"a.py\", line 5, in load\n    return "
                                  "x.pin_memory()\nRuntimeError: CUDA error: out of memory"},
        {"a folder named for GPUs", "/scratch/gpu_runs/bin/fit: out of memory"},
        {"a node named for them", "[gpu-node-3:1234] fit: out of memory"},
        {"the same, bare", "gpu-2-17: cannot allocate 4096 bytes"},
        {"a kernel that gave up", "W core/op_kernel.cc:12] OP_REQUIRES failed at pad.cc:3 : OOM "
                                  "when allocating tensor on /device:CPU:0 by allocator cpu"},
        {"Python", "Traceback (most recent call last):\n  File \"a.py\", line 2, in f\n"
                   "    x = [0] * n\nMemoryError\n"},
        {"chained", "MemoryError\n\nDuring handling of the above exception, another exception "
                    "occurred:\n\nTraceback (most recent call last):\nValueError: no result\n"},
        {"from a child", "MemoryError\nsubprocess.CalledProcessError: Command 'x' returned "
                         "non-zero exit status 1.\n"},
        {"pandas", "pandas.errors.ParserError: Error tokenizing data. C error: out of memory"},
        {"Arrow", "pyarrow.lib.ArrowMemoryError: realloc of size 2147483648 failed"},
        {"PyTorch on the CPU", "RuntimeError: [enforce fail at alloc_cpu.cpp:83] err == 0. "
                               "DefaultCPUAllocator: can't allocate memory: you tried to allocate "
                               "8000000000 bytes. Error code 12 (Cannot allocate memory)"},
        {"TensorFlow on the CPU",
         "ResourceExhaustedError: OOM when allocating tensor with shape[9] "
         "and type float on /device:CPU:0 by allocator cpu"},
        {"pinned", "ggml_cuda_host_malloc: failed to allocate 900.00 MiB of pinned memory: out of "
                   "memory"},
        {"OpenCV", "cv2.error: OpenCV(4.8.0) alloc.cpp:73: error: (-4:Insufficient memory) Failed "
                   "to allocate 30000000 bytes in function 'OutOfMemoryError'"},
        {"a library", "ImportError: libbig.so: cannot map zero-fill pages: Cannot allocate memory"},
        {"C++", "terminate called after throwing an instance of 'std::bad_alloc'\n"
                "  what():  std::bad_alloc\nAborted (core dumped)\n"},
        {"a null pointer after it", "malloc failed\nSegmentation fault\n"},
        {"coreutils", "sort: memory exhausted"},
        {"bash", "bash: xrealloc: cannot allocate 268435456 bytes"},
        {"gcc", "cc1plus: out of memory allocating 65536 bytes after a total of 900000 bytes"},
        {"JVM", "Error occurred during initialization of VM\nCould not reserve enough space for "
                "object heap"},
        {"JVM, exiting", "Terminating due to java.lang.OutOfMemoryError: Java heap space"},
        {"R", "Error: cannot allocate vector of size 7.5 Gb\nExecution halted\n"},
        {"R in German", "Fehler: kann Vektor der Größe 2.1 GB nicht allozieren"},
        {"Go", "fatal error: runtime: out of memory\n\nruntime stack:\nruntime.throw({0x1})"},
        {"Julia", "ERROR: LoadError: OutOfMemoryError()\nStacktrace:\n [1] Array"},
        {"MATLAB", "Error using zeros\nOut of memory. Type \"help memory\" for your options."},
        {"Octave", "error: out of memory or dimension too large for Octave's index type"},
        {"gfortran", "Operating system error: Cannot allocate memory\n"
                     "Allocation would exceed memory limit\n"},
        {"ifort", "forrtl: severe (41): insufficient virtual memory"},
        {"LAMMPS", "ERROR on proc 0: Failed to reallocate 1200000000 bytes for array atom:x\n"
                   "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD"},
        {"GROMACS", "Fatal error:\nNot enough memory. Failed to calloc 900 elements of size 4"},
        {"Quantum ESPRESSO", " Error in routine cegterg (1):\n  cannot allocate psi"},
        {"Gaussian", "galloc:  could not allocate memory.\nError termination via Lnk1e"},
        {"STAR", "EXITING because of fatal ERROR: not enough memory for BAM sorting:\n"
                 "SOLUTION: re-run STAR with at least --limitBAMsortRAM 31000000000"},
        {"STAR's guess", "EXITING: fatal error trying to allocate genome arrays, exception thrown: "
                         "std::bad_alloc\nPossible cause 1: not enough RAM."},
        {"BWA", "[bwt_restore_bwt] Failed to allocate 3101804740 bytes at bwt.c line 452"},
        {"Kraken", "classify: unable to allocate hash table memory"},
        {"BLAST", "Error: [blastn] BLAST ran out of memory"},
        {"MMseqs2", "Can not allocate entries memory in IndexTable::initMemory"},
        {"RELION", "Allocate: No space left"},
        {"KeyError from a dying cache", "MemoryError\nException ignored in: <function __del__>\n"
                                        "AttributeError: 'A' object has no attribute 'f'"},
        {"Galaxy", "This job was terminated because it used more memory than it was allocated."},
        {"German strerror", "tool: mmap: Nicht genügend Hauptspeicher verfügbar"},
        {"Russian strerror", "fork: Невозможно выделить память"},
        {"colours", "\033[1;35mMemory\033[0m\033[35mError\033[0m\n"},
        {"after a progress bar", " 10%|#  | 1/10\r 20%|## | 2/10\rMemoryError\n"},
        {"a retry that failed too", "out of memory, retrying\nfatal: out of memory\n"},
        {"seff", "State: OUT_OF_MEMORY (exit code 0)\nMemory Efficiency: 12.00% of 4.00 GB"},
        {"PBS", "=>> PBS: job killed: vmem 9000kb exceeded limit 8000kb"},
        {"PBS's hook", "Cgroup mem limit exceeded: oom-kill:constraint=CONSTRAINT_MEMCG"},
        {"LSF", "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.\n"
                "Exited with exit code 130."},
        {"Grid Engine", "failed 37 : qmaster enforced h_rt, h_cpu, or h_vmem limit\n"
                        "ru_wallclock 431s\nmaxvmem 8.1GB"},
        {"the kernel", "Out of memory: Killed process 4242 (python3) total-vm:900kB"},
        {"Kubernetes", "    Reason:       OOMKilled\n    Exit Code:    137"},
        {"an uncaught shortage, then a hang",
         "MemoryError\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 "
         "DUE TO TIME LIMIT ***"},
        {"memory, then a hang",
         "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 "
         "DUE TO TIME LIMIT ***\nslurmstepd: error: Detected 1 oom-kill event(s)"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_OUT_OF_MEMORY);
}

TEST(device_memory_errors_are_recognised)
{
    static const struct log_case cases[] = {
        {"a copy from pinned memory",
         "  File \"a.py\", line 5, in load\n    x.pin_memory().cuda()\nRuntimeError: CUDA out of "
         "memory. Tried to allocate 2 GiB"},
        {"a folder of source", "src/cuda/pool.cpp:12: out of memory"},
        {"a class named for the device", "ERROR: GpuArena out of memory"},
        {"the same in capitals", "CUDAPool::grow: out of memory"},
        {"PyTorch, with its advice",
         "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. If "
         "reserved but unallocated memory is large try setting this to avoid out of memory."},
        {"advice that is no recovery", "RuntimeError: CUDA out of memory.\n"
                                       "Try reducing batch size to 8."},
        {"the runtime", "RuntimeError: CUDA error: out of memory\nCUDA kernel errors might be "
                        "asynchronously reported at some other API call"},
        {"cuBLAS",
         "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"},
        {"ROCm", "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 20.00 MiB"},
        {"hipMalloc", "hipErrorOutOfMemory at grid.cpp:40"},
        {"JAX", "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate "
                "request for 3.00GiB (3221225472B) on device ordinal 0"},
        {"RAPIDS", "MemoryError: std::bad_alloc: out_of_memory: CUDA error at: cuda_resource.hpp"},
        {"Thrust", "terminate called after throwing an instance of 'thrust::system::detail::"
                   "bad_alloc'\n  what():  std::bad_alloc: cudaErrorMemoryAllocation"},
        {"a vague echo", "cudaMalloc failed: out of memory\nerror: failed to allocate buffer"},
        {"Caffe", "Check failed: error == cudaSuccess (2 vs. 0)  out of memory\nAborted"},
        {"a summary after it", "CUDA out of memory.\nwandb: epoch 3\nwandb: loss 1\nwandb: step 9"},
        {"Amber", "cudaMalloc GpuBuffer::Allocate failed out of memory"},
        {"a .cu file", "Error out of memory at src/grid.cu:174"},
        {"NCCL", "node1:7:7 [0] include/alloc.h:50 NCCL WARN Cuda failure 2 'out of memory'\n"
                 "RuntimeError: NCCL error: unhandled cuda error"},
        {"OpenCL", "pyopencl.MemoryError: clEnqueueNDRangeKernel failed: "
                   "MEM_OBJECT_ALLOCATION_FAILURE"},
        {"Vulkan", "vk::Device::allocateMemory: ErrorOutOfDeviceMemory"},
        {"Julia", "ERROR: Out of GPU memory trying to allocate 3.000 GiB"},
        {"vLLM", "ValueError: No available memory for the cache blocks."},
        {"MATLAB", "Error using gpuArray\nOut of memory on device."},
        {"in its own words", "error: not enough GPU memory for this grid"},
        {"under torchrun", "RuntimeError: CUDA out of memory.\nSending process 7 closing signal "
                           "SIGTERM\nChildFailedError:\n  exitcode  : 1 (pid: 8)"},
        {"a step cancelled after it", "RuntimeError: CUDA out of memory.\nslurmstepd: error: *** "
                                      "STEP 7.0 ON n1 CANCELLED AT 2024-01-01T00:00:00 ***"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_OUT_OF_VRAM);
}

TEST(full_disks_are_recognised)
{
    static const struct log_case cases[] = {
        {"C", "cp: error writing 'b': No space left on device"},
        {"a GPU's name nearby", "cuda: failed to allocate cache file: No space left on device"},
        {"TensorFlow", "ResourceExhaustedError: ckpt.tmp; No space left on device"},
        {"Node", "Error: ENOSPC: no space left on device, write"},
        {"SQLite", "sqlite3.OperationalError: database or disk is full"},
        {"Rust", "called `Result::unwrap()` on an `Err` value: Os { code: 28, kind: StorageFull }"},
        {"a number alone", "OSError: [Errno 122] ???"},
        {"Spanish", "cat: error de escritura: No queda espacio en el dispositivo"},
        {"German quota", "tar: Der zugewiesene Plattenplatz (Quota) ist überschritten"},
        {"errors that follow", "write: Disk quota exceeded\nValueError: file is truncated"},
        {"GROMACS", "Cannot write trajectory frame; maybe you are out of disk space?"},
        {"SRA", "fasterq-dump err: storage exhausted while writing file within file system module"},
        {"SRA's own check", "fasterq-dump: disk-limit exeeded!"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_OUT_OF_STORAGE);
}

TEST(lookalikes_are_no_shortage)
{
    static const struct log_case cases[] = {
        {"huge pages are optional",
         "mmap(MAP_HUGETLB): Cannot allocate memory\nerror: invalid input at line 4"},
        {"a web server's",
         "requests.exceptions.HTTPError: 500 Server Error: java.lang.OutOfMemoryError"},
        {"Redis's",
         "redis.exceptions.OutOfMemoryError: command not allowed when used memory > 'maxmemory'"},
        {"a file's name", "cat: no space left on device.txt: No such file or directory"},
        {"a folder's name",
         "OSError: [Errno 2] No such file or directory: '/data/out of memory/x'"},
        {"a short warning", "[W] malloc failed, using mmap\nno convergence: error 3"},
        {"a library's own fault",
         "first try: out of memory\nnumpy.linalg.LinAlgError: Singular matrix"},
        {"exabytes, as items",
         "Error: 'R_Calloc' could not allocate memory (18446744073709551000 of 8 bytes)"},
        {"petabytes, as a product", "cannot allocate 4000000000 x 4000000 bytes"},
        {"exabytes on the line before",
         "mmap(size=18446744073000000000) gave -1\nfit: Cannot allocate memory"},
        {"exabytes on the line after", "fit: out of memory\n  requested 9223372036854775807 bytes"},
        {"a library's negative code", "clFinish gave error code -6"},
        {"quoted source",
         "  File \"a.py\", line 9, in f\n    raise MemoryError(\"out of memory\" + n)\n"
         "TypeError: can only concatenate str"},
        {"source after a rank", "[rank0]:   File \"a.py\", line 9, in f\n"
                                "[rank0]:     check(\"CUDA out of memory\")\n[rank0]: OSError: no"},
        {"a notebook's source", "---> 12     except MemoryError:\nRuntimeError: bad input"},
        {"a shell's trace", "+ grep -c 'out of memory' log\nerror: no log"},
        {"a name in an error", "AttributeError: module 'torch.cuda' has no attribute "
                               "'OutOfMemoryError'"},
        {"a JVM option", "java -XX:+HeapDumpOnOutOfMemoryError -jar a.jar\nError: no main class"},
        {"help", "  --low-mem   use this when you run out of memory\nerror: no input"},
        {"a setting", "retry_on_oom=True out_of_memory_limit=3\nerror: no input"},
        {"a warning", "WARNING: out of memory for the cache\nerror: no such sample"},
        {"a Python warning", "a.py:3: UserWarning: CUDA out of memory\nRuntimeError: bad shape"},
        {"R's warning", "Warning message:\nIn f() : cannot allocate vector of size 2 Gb\n"
                        "Error in g() : subscript out of bounds"},
        {"it fell back", "CUDA out of memory\nfalling back to the CPU\nerror: no such file"},
        {"it went on", "cudaMalloc failed: out of memory\nepoch 1\nepoch 2\nepoch 3\nerror: NaN"},
        {"it went on without a word", "cannot allocate memory for the cache\na\nb\nc\nd\ne\nf\ng\n"
                                      "Traceback (most recent call last):\nKeyError: 'x'"},
        {"advice", "If you run out of memory, lower -k.\nerror: k must be odd"},
        {"a guess", "error: the index is damaged, possibly because the disk was out of memory"},
        {"a denial", "no out of memory events\nerror: bad checksum"},
        {"an API", "google.api_core.exceptions.ResourceExhausted: 429 Quota exceeded for metric"},
        {"gRPC", "StatusCode.RESOURCE_EXHAUSTED: Received message larger than max"},
        {"JVM threads", "java.lang.OutOfMemoryError: unable to create native thread: possibly out "
                        "of memory or process/resource limits reached"},
        {"a Java array", "java.lang.OutOfMemoryError: Requested array size exceeds VM limit"},
        {"open files", "OSError: [Errno 24] Too many open files"},
        {"exabytes", "memory allocation of 18446744073709551615 bytes failed"},
        {"petabytes in R", "Error: cannot allocate vector of size 4194304.0 Gb"},
        {"petabytes on a GPU", "CUDA out of memory. Tried to allocate 17179869183.98 GiB"},
        {"a negative size", "Failed to allocate -2147483648 bytes"},
        {"static TLS", "ImportError: libgomp.so.1: cannot allocate memory in static TLS block"},
        {"a kernel's shared memory", "triton OutOfResources: out of resource: shared memory"},
        {"a database's locks",
         "psycopg2.errors.OutOfMemory: out of shared memory\nHINT:  You might "
         "need to increase max_locks_per_transaction."},
        {"no nodes", "srun: error: Unable to allocate resources: Invalid account"},
        {"a file's name", "FileNotFoundError: [Errno 2] No such file: 'out of memory.txt'"},
        {"too little of something else", "error: insufficient rights to read GPU memory"},
        {"a port", "error: failed to allocate port 8080"},
        {"a socket's time", "socket.timeout: timed out"},
        {"a test's time", "subprocess.TimeoutExpired: Command 'x' timed out after 5 seconds"},
        {"a missing driver", "cudaMalloc failed: CUDA driver version is insufficient for CUDA "
                             "runtime version"},
        {"a recursion", "RecursionError: maximum recursion depth exceeded"},
        {"a floating-point note", "Note: The following floating-point exceptions are signalling: "
                                  "IEEE_DENORMAL\nERROR STOP 2"},
        {"others killed after it",
         "ValueError: bad\nsrun: error: n1: task 0: Exited with exit code 1"
         "\nsrun: error: n1: task 1: Killed"},
        {"torchrun killing the rest", "RuntimeError: bad\n  exitcode  : 1 (pid: 7)\n"
                                      "  exitcode  : -9 (pid: 8)"},
        {"a cut traceback", "Traceback (most recent call last):\n  File \"a.py\", line 1"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_ERROR);
}

TEST(time_limits_are_recognised)
{
    static const struct log_case cases[] = {
        {"Slurm, after a survived shortage",
         "CUDA out of memory\n[2025-01-01T00:00:00] error: *** JOB 7 ON n1 CANCELLED AT "
         "2025-01-01T00:00:00 DUE to TIME LIMIT ***"},
        {"sacct", "77  align  normal  lab  4  TIMEOUT  0:0"},
        {"PBS's CPU time", "=>> PBS: job killed: cput 3700 exceeded limit 3600"},
        {"Moab", "MOAB_INFO:  job exceeded wallclock limit"},
        {"LSF", "TERM_CPULIMIT: job killed after reaching LSF CPU usage limit."},
        {"Grid Engine", "job 7.1 exceeded hard wallclock time - initiate terminate method"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_TIMEOUT);
}

TEST(crashes_are_recognised)
{
    static const struct log_case cases[] = {
        {"a wrapped line", "mpirun noticed that process rank 3 on node n1 exited on\nsignal 11."},
        {"a wrapper's negative status", "step 'align' finished abnormally, OS return value: -11"},
        {"a wrapper's exception", "Exception: aligner failed, error code: -6"},
        {"Grid Engine", "job 7.1 died through signal SEGV (11)"},
        {"a shell", "run.sh: line 3: 4242 Segmentation fault      (core dumped) tool a"},
        {"German", "Speicherzugriffsfehler (Speicherabzug geschrieben)"},
        {"gfortran",
         "Program received signal SIGSEGV: Segmentation fault - invalid memory reference."},
        {"the JVM", "# A fatal error has been detected by the Java Runtime Environment:\n"
                    "#  SIGSEGV (0xb) at pc=0x7f, pid=7"},
        {"the heap", "malloc(): corrupted top size"},
        {"an assertion", "tool: a.c:9: main: Assertion `n > 0' failed."},
        {"Python's child", "CalledProcessError: Command 'x' died with <Signals.SIGSEGV: 11>."},
        {"Open MPI", "mpirun noticed that process rank 1 with PID 0 on node n1 exited on signal 8"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_CRASHED);
}

TEST(kills_stay_unknown)
{
    static const struct log_case cases[] = {
        {"Grid Engine's shrug", "failed       100 : assumedly after job"},
        {"a wrapper's negative status", "worker ended, retcode=-9"},
        {"bare", "Killed"},
        {"German", "Getötet"},
        {"after a warning", "WARNING: out of memory, using the disk\nKilled"},
        {"Open MPI", "mpirun noticed that process rank 0 on node n1 exited on signal 9 (Killed)."},
        {"a step cancelled after it",
         "srun: error: n1: task 0: Killed\nslurmstepd: error: *** STEP "
         "7.0 ON n1 CANCELLED AT 2024-01-01T00:00:00 ***"},
        {"gcc", "g++: fatal error: Killed signal terminated program cc1plus"},
        {"a pool", "BrokenProcessPool: A process in the process pool was terminated abruptly"},
        {"joblib's guess",
         "TerminatedWorkerError: A worker process managed by the executor was "
         "unexpectedly terminated. This could be caused by a segmentation fault "
         "while calling the function or by an excessive memory usage causing the "
         "Operating System to kill the worker.\nThe exit codes are {SIGKILL(-9)}"},
        {"Flye's guess", "ERROR: Looks like the system ran out of memory\n"
                         "ERROR: Command 'x' died with <Signals.SIGKILL: 9>."},
        {"Julia's worker", "Worker 15 terminated.\nERROR: ProcessExitedException(15)"},
        {"Grid Engine", "failed 37 : qmaster enforced h_rt, h_cpu, or h_vmem limit"},
    };
    expect_all(cases, ARRAY_LEN(cases), STATUS_UNKNOWN);
}

TEST(endings_from_outside_are_recognised)
{
    static const struct log_case interrupted[] = {
        {"preempted", "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO "
                      "PREEMPTION ***"},
        {"LSF", "TERM_PREEMPT: job killed after preemption."},
        {"a lost GPU", "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."},
    };
    static const struct log_case cancelled[] = {
        {"the terminal's echo", "step 4\n^Ccleaning up\nerror: could not remove tmp"},
        {"in words", "Stopping all jobs at user's request"},
        {"Ctrl-C", "^CTraceback (most recent call last):\nKeyboardInterrupt"},
        {"bkill", "TERM_OWNER: job killed by owner."},
        {"sacct", "77|CANCELLED by 1000|0:0"},
    };
    expect_all(interrupted, ARRAY_LEN(interrupted), STATUS_INTERRUPTED);
    expect_all(cancelled, ARRAY_LEN(cancelled), STATUS_CANCELLED);
}

TEST(the_size_that_was_wanted_is_read)
{
    static const struct {
        const char *log;
        int64_t need_bytes;
    } cases[] = {
        {"'R_Calloc' could not allocate memory (1048576 of 8 bytes)", 8 * MIB},
        {"MemoryError: Unable to allocate 2.50 GiB for an array with shape (9,)", 2560 * MIB},
        {"MemoryError: Unable to allocate 745. GiB for an array with shape (9,)", 745 * GIB},
        {"memory allocation of 4096000 bytes failed", 4096000},
        {"Error: cannot allocate vector of size 1.5 Gb", 1536 * MIB},
        {"runtime: out of memory: cannot allocate 8388608-byte block (9 in use)", 8 * MIB},
        {"Out of memory allocating 2,000,000 bytes (allocated so far: 1,000 bytes).", 2001000},
        {"CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 16.00 GiB total capacity; "
         "13.00 GiB already allocated; 1.00 GiB free)",
         15 * GIB},
        {"StepId=2.batch exceeded memory limit (419430400 > 44040192), being killed", 400 * MIB},
        {"=>> PBS: job killed: mem 204800kb exceeded limit 51200kb", 200 * MIB},
        {"MemoryError", 0},
    };
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(NULL, NULL);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(verdict_free) struct verdict verdict = {0};
        read_log(diagnoser, cases[i].log, 1, &verdict);
        if (verdict.need_bytes != cases[i].need_bytes)
            fail_msg("%s: needs %lld", cases[i].log, (long long)verdict.need_bytes);
    }
}

TEST(an_error_shows_its_last_useful_line)
{
    static const struct {
        const char *log, *detail;
    } cases[] = {
        {"", "exit 1, with no message"},
        {"reading\nbad atom 7\n\n", "exit 1: bad atom 7"},
        {"Traceback (most recent call last):\n  File \"a\", line 1\n    f()\nKeyError: 'x'\n",
         "exit 1: KeyError: 'x'"},
        {"Error in f() : no rows\nCalls: g -> f\nExecution halted\n",
         "exit 1: Error in f() : no rows"},
        {"Error in f(x) : \n  no rows\nExecution halted\n", "exit 1: Error in f(x) : no rows"},
        {"java.io.IOException: bad\n\tat a.B.c(B.java:1)\n", "exit 1: java.io.IOException: bad"},
        {"a.c: error: no\nmake: *** [all] Error 1\n", "exit 1: a.c: error: no"},
        {"\033[31mbad\033[0m \xff\a\n", "exit 1: bad \\xff"},
    };
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(NULL, NULL);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(verdict_free) struct verdict verdict = {0};
        read_log(diagnoser, cases[i].log, 1, &verdict);
        assert_string_equal(verdict.detail, cases[i].detail);
    }
}

TESTS(cmocka_unit_test(host_memory_errors_are_recognised),
      cmocka_unit_test(device_memory_errors_are_recognised),
      cmocka_unit_test(full_disks_are_recognised), cmocka_unit_test(lookalikes_are_no_shortage),
      cmocka_unit_test(time_limits_are_recognised), cmocka_unit_test(crashes_are_recognised),
      cmocka_unit_test(kills_stay_unknown), cmocka_unit_test(endings_from_outside_are_recognised),
      cmocka_unit_test(the_size_that_was_wanted_is_read),
      cmocka_unit_test(an_error_shows_its_last_useful_line))
