/* hog: a task that does what its arguments say, in order. Sizes take K, M or G; times are seconds.
 *
 *     hog touch=100M sleep=0.2 free say=done
 *     hog fork=3 touch=70M sleep=5          three children each do the rest; the parent waits
 *
 * The steps are in the table at the end. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Every step has one signature, and few need all of it. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { PAGE = 4096, CHUNK = 65536 };

struct hog {
    char *block; /* the latest */
    size_t block_size;
    int fd;      /* of the latest `file` */
    char **rest; /* the steps still to do */
};

static void run_steps(struct hog *hog);

static void require(int holds, const char *what)
{
    if (holds)
        return;
    perror(what);
    exit(70);
}

static size_t size_of(const char *text)
{
    char *unit;
    double number = strtod(text, &unit);
    int shift = *unit == 'K' ? 10 : *unit == 'M' ? 20 : *unit == 'G' ? 30 : 0;
    return (size_t)(number * (double)(1L << shift));
}

static void map_block(struct hog *hog, size_t size, int flags, int fd)
{
    hog->block_size = size;
    hog->block = mmap(NULL, size, PROT_READ | (fd < 0 ? PROT_WRITE : 0), flags, fd, 0);
    require(hog->block != MAP_FAILED, "mmap");
}

static void reserve(struct hog *hog, const char *size)
{
    map_block(hog, size_of(size), MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

static void dirty(struct hog *hog, const char *unused)
{
    for (size_t at = 0; at < hog->block_size; at += PAGE)
        ((volatile char *)hog->block)[at] = 1;
}

static void touch(struct hog *hog, const char *size)
{
    reserve(hog, size);
    dirty(hog, NULL);
}

static void share(struct hog *hog, const char *size)
{
    map_block(hog, size_of(size), MAP_SHARED | MAP_ANONYMOUS, -1);
    dirty(hog, NULL);
}

static void release(struct hog *hog, const char *unused)
{
    munmap(hog->block, hog->block_size);
}

static void map_file(struct hog *hog, const char *path)
{
    struct stat file;
    int fd = open(path, O_RDONLY);
    require(fd >= 0 && fstat(fd, &file) == 0, path);
    map_block(hog, file.st_size, MAP_SHARED, fd);
    for (size_t at = 0; at < hog->block_size; at += PAGE)
        (void)((volatile char *)hog->block)[at];
}

/* Makes the file as large as the latest block, which it replaces. */
static void map_for_writing(struct hog *hog, const char *path)
{
    int fd = *path ? open(path, O_RDWR | O_CREAT, 0666) : memfd_create("hog", 0);
    require(fd >= 0 && posix_fallocate(fd, 0, (off_t)hog->block_size) == 0, path);
    hog->block = mmap(NULL, hog->block_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(hog->block != MAP_FAILED, "mmap");
    hog->fd = fd;
}

static void close_file(struct hog *hog, const char *unused)
{
    close(hog->fd);
}

static void read_file(struct hog *hog, const char *path)
{
    static char chunk[CHUNK];
    int fd = open(path, O_RDONLY);
    require(fd >= 0, path);
    while (read(fd, chunk, sizeof chunk) > 0)
        continue;
}

static void print(struct hog *hog, const char *size)
{
    static unsigned char chunk[CHUNK];
    for (size_t i = 0; i < CHUNK; i++)
        chunk[i] = (unsigned char)i;
    for (size_t left = size_of(size), part; left; left -= part) {
        part = left < CHUNK ? left : CHUNK;
        require(fwrite(chunk, 1, part, stdout) == part && fflush(stdout) == 0, "write");
    }
}

static void say(struct hog *hog, const char *text)
{
    dprintf(STDOUT_FILENO, "%s\n", text);
}

static void complain(struct hog *hog, const char *text)
{
    dprintf(STDERR_FILENO, "%s\n", text);
}

static void mark(struct hog *hog, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    require(fd >= 0 && dprintf(fd, "%d\n", getpid()) > 0, path);
    close(fd);
}

static void nap(struct hog *hog, const char *seconds)
{
    double length = strtod(seconds, NULL);
    struct timespec left = {(time_t)length, (long)((length - (double)(time_t)length) * 1e9)};
    while (nanosleep(&left, &left) != 0)
        continue;
}

/* The number after `key` in the process's status, or -1. */
static long status_field(long pid, const char *key)
{
    char text[4096] = "";
    snprintf(text, sizeof text, "/proc/%ld/status", pid);
    int fd = open(text, O_RDONLY);
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *found = strstr(text, key);
    return found ? strtol(found + strlen(key), NULL, 10) : -1;
}

/* A sleep with memory is there so that snug sees the memory. So however slow the machine is, it
 * lasts until the task's supervisor, if there is one, has woken twice. One that is stopped never
 * does, so the wait has an end. */
static void sleep_in_view(struct hog *hog, const char *seconds)
{
    static const char wakings[] = "\nvoluntary_ctxt_switches:";
    long pid = hog->block ? getppid() : 0;
    while (pid > 0 && status_field(pid, "Name:\tsupervisor\n") < 0)
        pid = status_field(pid, "\nPPid:");
    long before = pid > 0 ? status_field(pid, wakings) : -1;
    nap(hog, seconds);
    for (int naps = 0; before >= 0 && naps < 2000; naps++) {
        long now = status_field(pid, wakings);
        if (now < 0 || now >= before + 2)
            return;
        nap(hog, "0.01");
    }
}

/* The two numbers that libskip.c reads. */
static atomic_long *snug_s_clock(void)
{
    const char *path = getenv("SKIPPED");
    int fd = path ? open(path, O_RDWR) : -1;
    atomic_long *both = mmap(NULL, 2 * sizeof *both, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(both != MAP_FAILED, "$SKIPPED");
    return both;
}

static void skip(struct hog *hog, const char *seconds)
{
    snug_s_clock()[0] += strtol(seconds, NULL, 10);
}

static void hold(struct hog *hog, const char *unused)
{
    atomic_long *both = snug_s_clock();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    both[1] = now.tv_sec * 1000000000L + now.tv_nsec;
}

static void await(struct hog *hog, const char *path)
{
    while (access(path, F_OK) != 0)
        nap(hog, "0.02");
}

static void spin(struct hog *hog, const char *seconds)
{
    clock_t end = clock() + (clock_t)(strtod(seconds, NULL) * CLOCKS_PER_SEC);
    while (clock() < end)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static void fork_children(struct hog *hog, const char *count)
{
    for (size_t i = size_of(count); i > 0; i--)
        if (fork() == 0)
            return;
    while (wait(NULL) > 0)
        continue;
    exit(0);
}

static void daemonize(struct hog *hog, const char *path)
{
    pid_t child = fork();
    if (child != 0) {
        waitpid(child, NULL, 0);
        await(hog, path);
        return;
    }
    if (setsid() < 0 || fork() != 0)
        _exit(0);
    signal(SIGTERM, SIG_IGN);
    mark(hog, path);
    execlp("sleep", "sleep", "600", NULL);
    _exit(70);
}

static void sit_in_vfork(struct hog *hog, const char *seconds)
{
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): sitting in the child is the point.
    if (vfork() == 0) {
        nap(hog, seconds);
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-unix.Vfork)
}

static void *thread_main(void *hog)
{
    run_steps(hog);
    exit(0);
}

static void in_thread(struct hog *hog, const char *leave)
{
    static struct hog copy;
    copy = *hog;
    pthread_t thread;
    require(pthread_create(&thread, NULL, thread_main, &copy) == 0, "pthread_create");
    if (*leave)
        syscall(SYS_exit, 0); /* pthread_exit would load libgcc_s */
    pthread_join(thread, NULL);
}

static void leave_quietly(int number)
{
    _exit(0);
}

static void trap(struct hog *hog, const char *number)
{
    signal((int)size_of(number), leave_quietly);
}

static void ignore(struct hog *hog, const char *number)
{
    signal((int)size_of(number), SIG_IGN);
}

static void die(struct hog *hog, const char *number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise((int)size_of(number));
}

static void leave(struct hog *hog, const char *status)
{
    exit((int)size_of(status));
}

static const struct step {
    const char *name;
    void (*run)(struct hog *hog, const char *value);
} steps[] = {
    {"reserve", reserve},      /* =SIZE of address space, untouched */
    {"touch", touch},          /* =SIZE more of private memory */
    {"share", share},          /* =SIZE of memory that stays shared with children */
    {"dirty", dirty},          /* writes to the latest block again, which ends copy-on-write */
    {"free", release},         /* the latest block */
    {"map", map_file},         /* =FILE, and reads every page */
    {"file", map_for_writing}, /* =FILE, or a memfd, is mapped in place of the latest block */
    {"close", close_file},     /* that file */
    {"read", read_file},       /* =FILE, streaming */
    {"print", print},          /* =SIZE of the bytes 0 to 255, over and over */
    {"say", say},              /* =TEXT, a line on standard output */
    {"complain", complain},    /* =TEXT, a line on standard error */
    {"mark", mark},            /* =FILE gets a line with the process id */
    {"await", await},          /* =FILE, until it exists */
    {"sleep", sleep_in_view},  /* =SECONDS, or longer with memory that snug has not seen */
    {"skip", skip},            /* =SECONDS pass at once for snug: see libskip.c */
    {"hold", hold},            /* from now on, only `skip` moves snug's clock */
    {"spin", spin},            /* =SECONDS of CPU */
    {"fork", fork_children},   /* =N children do the rest; the parent waits, and exits 0 */
    {"daemon",
     daemonize}, /* =FILE gets the id of a lasting orphan, `sleep`, in a session of its own */
    {"vfork", sit_in_vfork}, /* =SECONDS */
    {"thread", in_thread},   /* a second thread does the rest; with =alone, the first one exits */
    {"trap", trap},          /* =SIGNAL number, on which it exits 0 */
    {"ignore", ignore},      /* =SIGNAL number */
    {"raise", die},          /* =SIGNAL number */
    {"exit", leave},         /* =STATUS */
};

static void run_steps(struct hog *hog)
{
    const struct step *end = steps + sizeof steps / sizeof *steps;
    while (*hog->rest) {
        const char *word = *hog->rest++;
        size_t length = strcspn(word, "=");
        const struct step *step = steps;
        while (step < end && (strncmp(step->name, word, length) != 0 || step->name[length]))
            step++;
        if (step == end) {
            fprintf(stderr, "hog: unknown step '%s'\n", word);
            exit(64);
        }
        step->run(hog, word + length + (word[length] == '='));
    }
}

int main(int argc, char **argv)
{
    run_steps(&(struct hog){.rest = argv + 1});
    return 0;
}
