#include "host/stdin_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

enum { RELAY_BYTES = 65536 };

struct stdin_relay {
    off_t start;           /* where a file stood at first, or -1 */
    int read_fd, write_fd; /* of the relay, or -1 */
    ssize_t peeked_bytes;  /* in the relay, and still in the source too */
    bool is_read;
    bool wants_room; /* it is the relay that it waits for, not the source */
};

struct stdin_relay *stdin_relay_new(void)
{
    struct stdin_relay *self = xmalloc(sizeof *self);
    *self = (struct stdin_relay){.start = -1, .read_fd = -1, .write_fd = -1};
    return self;
}

int stdin_relay_begin(struct stdin_relay *self)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0)
        return -1;
    if (!S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode)) {
        self->start =
            lseek(STDIN_FILENO, MAX(self->start, 0), self->start < 0 ? SEEK_CUR : SEEK_SET);
        return STDIN_FILENO;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    /* With room for one buffer, it becomes writable just when that buffer has been read. */
    fcntl(ends[1], F_SETPIPE_SZ, getpagesize());
    *self = (struct stdin_relay){.start = -1, .read_fd = ends[0], .write_fd = ends[1]};
    return self->read_fd;
}

struct pollfd stdin_relay_wanted(const struct stdin_relay *self)
{
    if (self->write_fd < 0 || self->wants_room)
        return (struct pollfd){.fd = self->write_fd, .events = POLLOUT};
    return (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
}

static ssize_t peek(const struct stdin_relay *self)
{
    ssize_t got = tee(STDIN_FILENO, self->write_fd, PIPE_BUF, SPLICE_F_NONBLOCK);
    if (got >= 0 || errno != EINVAL)
        return got;
    char bytes[PIPE_BUF];
    got = recv(STDIN_FILENO, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    return got > 0 ? write(self->write_fd, bytes, got) : got;
}

static void use_up(struct stdin_relay *self, size_t length)
{
    char bytes[PIPE_BUF];
    struct pollfd source = {.fd = STDIN_FILENO, .events = POLLIN};
    self->is_read = true;
    self->peeked_bytes = 0;
    if (poll(&source, 1, 0) > 0 && read(STDIN_FILENO, bytes, length) < 0)
        fd_close(&self->write_fd);
}

void stdin_relay_pump(struct stdin_relay *self)
{
    if (self->peeked_bytes) {
        use_up(self, self->peeked_bytes);
        fcntl(self->write_fd, F_SETPIPE_SZ, RELAY_BYTES);
    }
    if (self->wants_room) {
        self->wants_room = false;
        return;
    }
    ssize_t got = self->is_read ? splice(STDIN_FILENO, NULL, self->write_fd, NULL, RELAY_BYTES,
                                         SPLICE_F_NONBLOCK)
                                : peek(self);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        fd_close(&self->write_fd);
    if (got > 0 && !self->is_read)
        self->peeked_bytes = got;
    self->wants_room = true;
}

bool stdin_relay_end(struct stdin_relay *self)
{
    int left = 0;
    if (self->peeked_bytes && ioctl(self->read_fd, FIONREAD, &left) == 0 &&
        left < self->peeked_bytes)
        use_up(self, self->peeked_bytes - left);
    bool is_read = self->is_read;
    fd_close(&self->read_fd);
    fd_close(&self->write_fd);
    *self = (struct stdin_relay){.start = self->start, .read_fd = -1, .write_fd = -1};
    return is_read;
}
