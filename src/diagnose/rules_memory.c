/* The host's memory, as runtimes and tools report running out of it. */
#include "diagnose/rules.h"
#include "diagnose/translations.h"

#define MEMORY STATUS_OUT_OF_MEMORY

static const struct rule rules[] = {
    /* Python, numpy, pandas, Arrow, Ray, Dask */
    {ROLE_CAUSE, MEMORY, NULL,
     "Unable to allocate [\\d.]+ \\w+ for an array|ArrowMemoryError|C error: out of memory|"
     "node running low on memory|RayOutOfMemory|exceeded \\d+% memory budget"},
    /* The JVM */
    {ROLE_CAUSE, MEMORY, NULL,
     "java\\.lang\\.OutOfMemoryError|OutOfMemoryError: |OutOfDirectMemoryError|Java heap space|"
     "GC overhead limit exceeded|insufficient memory for the Java|Native memory allocation "
     ".*failed|"
     "os::commit_memory.*failed|Could not reserve enough space for|Could not allocate metaspace"},
    /* R */
    {ROLE_CAUSE, MEMORY, NULL,
     "cannot allocate (?:vector|memory block) of size|(?:vector|cons) memory (?:exhausted|limit)|"
     "kann Vektor der Gr.*nicht allozieren|impossible d'allouer un vecteur|no se puede ubicar un "
     "+vector|"
     "não é possível alocar vetor|无法分配大小为|のベクトルを割り当てることができません|"
     "не могу разместить вектор|'(?:R_)?(?:C|Re)alloc' could not (?:re-)?allocate"},
    /* Go, Rust, Julia, Perl, Node, PHP, Ruby, .NET, Haskell, MATLAB, Octave */
    {ROLE_CAUSE, MEMORY, NULL,
     "runtime: (?:out of memory|cannot allocate)|memory allocation of \\d+ bytes failed|"
     "OutOfMemoryError\\(\\)|^Out of memory(?:!| during| in perl)|JavaScript heap out of memory|"
     "Allocation failed - |Fatal (?:process|JavaScript) (?:OOM|out of "
     "memory)|ERR_WORKER_OUT_OF_MEMORY|"
     "Array buffer allocation failed|Allowed memory size of \\d+ bytes exhausted|NoMemoryError|"
     "System\\.OutOfMemoryException|: Heap exhausted|MATLAB:nomem|exceeds maximum array size pref"},
    /* Lisp, Erlang, OCaml, Lua, Prolog, Racket, D, Nim, Ada, Dart, Mono and WebAssembly */
    {ROLE_CAUSE, MEMORY, NULL,
     "^Heap exhausted|HEAP-EXHAUSTED|\\w+_alloc: Cannot (?:re)?allocate \\d+ bytes|"
     "(?-i:\\bOut_of_memory\\b)|allocation failure during minor GC|not enough memory for heap|"
     "GC Warning: Out of Memory|Too many heap sections|Garbage collector could not allocate|"
     "(?-i:OutOfMemory(?:Exception|Defect)|error[.:] ?OutOfMemory|STORAGE_ERROR.*heap)|"
     "Exhausted heap space|heap overflow\\W*$|Cannot enlarge memory arrays|Aborted\\(OOM\\)|"
     "Fatal (?:\\w+ )?out of memory|Reached heap limit|mark-compacts near heap limit"},
    /* Stata, SAS, IDL, Mathematica, GAP, Magma, PARI, Maple and solvers */
    {ROLE_CAUSE, MEMORY, NULL,
     "op\\. sys\\. refuses to provide memory|stopped processing .* insufficient memory|"
     "Unable to allocate memory: to make array|No more memory available|"
     "reached the pre-set memory limit|cannot extend the workspace|the PARI stack overflows|"
     "User memory limit has been reached|CPLEX Error +1001|Gurobi\\w*(?: error)?\\W+(?:10001|Out "
     "of)|"
     "no memory available|(?-i:MEMORY_LIMIT_EXCEEDED)|Memory limit \\(\\w[\\w ]*\\) exceeded"},
    {ROLE_CAUSE, MEMORY, NULL, ": Memory usage limit reached"},
    /* A program that refuses a size has not run out of memory. */
    {ROLE_COMPLAINT, STATUS_ERROR, NULL,
     "\\b(?:bad|invalid|illegal) alloc(?:ation)? (?:request|size)"},
    /* Fortran and MPI */
    {ROLE_CAUSE, MEMORY, NULL,
     "Allocation would exceed memory limit|Error allocating \\d+ bytes|insufficient virtual memory|"
     "ALLOCATE: \\d+ bytes requested|MPI_ERR_NO_MEM|lib-4205"},
    /* Science tools: STAR, Bowtie, SPAdes, Gaussian, ORCA, NWChem, Psi4, PLINK, PETSc, DuckDB */
    {ROLE_CAUSE, MEMORY, NULL,
     "limit(?:BAMsort|GenomeGenerate)RAM.*(?:too small|\\d{6})|not enough memory for BAM sorting|"
     "Ran out of memory; |mimalloc: error: unable to allocate|need approx\\. \\d+ ?GB of free RAM|"
     "galloc: +could not allocate|Out-of-memory error in routine|increase MaxCore|"
     "MA_(?:push|alloc)_get.*(?:not enough|fail)|ga_create.*failed|Out of Memory Error: |"
     "--memory flag may be helpful|insufficient memory available|problem is too large.*memory"},

    /* Linear algebra */
    {ROLE_CAUSE, MEMORY, NULL,
     "Memory allocation still failed|MKL ERROR: Insufficient workspace|SUPERLU_MALLOC fails|"
     "MUMPS.*INFOG?\\(1\\) ?= *-13\\b|FACTOR_OUTMEMORY"},
    /* RELION, Galaxy, Go and glibc's loader */
    {ROLE_CAUSE, MEMORY, NULL,
     "Allocate: No space left$|terminated because it used more memory|^fatal error: out of memory|"
     "cannot allocate memory for thread-local data"},

    /* The C and C++ libraries, which device runtimes also report through, and everyone's own words
     */
    {ROLE_VAGUE, MEMORY, NULL,
     "(?-i:(?<![\\w-])(?:[\\w.]*\\.)?_?(?:Array)?MemoryError(?:[:(]|\\.?$))|\\bbad.alloc(?:ation)"
     "?\\b|"
     "St9bad_alloc|Cannot allocate memory|\\bENOMEM\\b|(?:errno|os "
     "error)\\W{0,3}12\\b|" SAYS_ENOMEM},
    /* A guess at why something else died, and a remark in passing. */
    {ROLE_COMPLAINT, STATUS_ERROR, NULL,
     "^(?:(?!memory|alloc|killed|signal|terminated|fault).)*?\\b(?:possibl[ey]|probabl[ey]|perhaps|"
     "maybe|"
     "(?:may|might|could|can) (?:be|have|indicate|happen|mean)|common (?:cause|reason)|such "
     "as|looks like)\\b"
     ".{0,90}(?:memory|\\bOOM\\b)"},
    {ROLE_PLAIN, 0, NULL,
     "^.{0,40}(?-i:\\b(?:INFO|DEBUG|NOTE)\\b)(?!.*(?:error|fatal|fail)).*memory"},
    {ROLE_SIGNAL, STATUS_UNKNOWN, "SIGKILL",
     "(?:killed|SIGKILL|terminated).*\\b(?:possibl[ey]|probabl[ey]|perhaps|maybe|likely|may|might|"
     "could)\\b"
     ".{0,90}(?:memory|\\bOOM\\b)(?!.*SIG(?:SEGV|ABRT))"},
    {ROLE_VAGUE, MEMORY, NULL,
     "(?<![\\w-])out of (?:virtual |system |physical |heap |host )?(?:memory|RAM)\\b(?![ "
     "-](?:bounds|range))|"
     "\\bout-of-memory (?:error|condition)|memory (?:is )?exhausted|"
     "(?:not enough|insufficient|n[o']t have enough|no more) (?:free |available |physical |system "
     "|virtual |main )?"
     "(?:memory|RAM)\\b|memory (?:limit|quota) (?:of \\S+ ?\\w* )?(?:was |has been "
     ")?(?:exceeded|reached)|"
     "exceed(?:s|ed) (?:the )?(?:available |allowed |maximum )+(?:memory|RAM)"},
    {ROLE_VAGUE, MEMORY, NULL,
     "(?:fail(?:ed|ure|s)?|unable|could ?n.t|can ?n?.t|error) (?:to |in |while "
     ")?(?:re-?|[mc])?alloc(?:ate|ating)?\\b"
     "(?!.{0,25}\\b(?:port|address|node|resource|tty|terminal|socket|device|slot|channel|licen[cs]"
     "e|ID|IP)s?\\b)|"
     "\\b(?:memory "
     "(?:re)?allocation|(?:[xs]?[mc]|re)alloc(?:\\(\\w*\\))?|posix_memalign|allocation)"
     "(?: of [\\w. ]{1,30})?:? (?:has )?(?:fail|error|problem|returned NULL)|Failed to reallocate"},
    {ROLE_VAGUE, MEMORY, NULL,
     "\\b(?:can ?n.?t|could ?n.?t|unable to|failed to) "
     "(?:get|obtain|acquire|reserve|grow|commit|map) "
     ".{0,30}\\b(?:memory|heap)\\b(?![ -](?:info|usage|size|stat|limit|map|type|prop))|"
     "\\b(?:heap|memory) (?:space )?exhaust(?:ed|ion)|\\bmemory (?:overflow|shortage)|"
     "\\b(?:needs?|requires?) more (?:memory|RAM)\\b|too little memory|\\bout of core\\W*$|"
     "^(?=.*(?:error|fatal|abort)).*(?:\\black of (?:memory|RAM)|\\bno memory\\b(?! (?:leak|err))|"
     "\\b(?:memory|RAM)\\b.{0,30}\\b(?:insufficient|not enough|too (?:small|low))|"
     "\\b(?:required|requested|needed) (?:memory|RAM)\\b.{0,50}\\b(?:exceeds|available))"},
};

const struct rule_family rules_memory = {rules, ARRAY_LEN(rules)};
