#include "host/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { RELAY_BYTES = 65536 };

void feed_init(struct feed *feed)
{
    *feed = (struct feed){.start = -1, .read_fd = -1, .write_fd = -1};
}

int feed_begin(struct feed *feed)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0)
        return -1;
    if (!S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode)) {
        feed->start =
            lseek(STDIN_FILENO, MAX(feed->start, 0), feed->start < 0 ? SEEK_CUR : SEEK_SET);
        return STDIN_FILENO;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    /* With room for one buffer, it becomes writable just when that buffer has been read. */
    fcntl(ends[1], F_SETPIPE_SZ, getpagesize());
    *feed = (struct feed){.start = -1, .read_fd = ends[0], .write_fd = ends[1]};
    return feed->read_fd;
}

struct pollfd feed_wanted(const struct feed *feed)
{
    if (feed->write_fd < 0 || feed->wants_room)
        return (struct pollfd){.fd = feed->write_fd, .events = POLLOUT};
    return (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
}

static ssize_t peek(const struct feed *feed)
{
    ssize_t got = tee(STDIN_FILENO, feed->write_fd, PIPE_BUF, SPLICE_F_NONBLOCK);
    if (got >= 0 || errno != EINVAL)
        return got;
    char bytes[PIPE_BUF];
    got = recv(STDIN_FILENO, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    return got > 0 ? write(feed->write_fd, bytes, got) : got;
}

static void use_up(struct feed *feed, size_t length)
{
    char bytes[PIPE_BUF];
    struct pollfd source = {.fd = STDIN_FILENO, .events = POLLIN};
    feed->is_read = true;
    feed->peeked_bytes = 0;
    if (poll(&source, 1, 0) > 0 && read(STDIN_FILENO, bytes, length) < 0)
        fd_close(&feed->write_fd);
}

void feed_pump(struct feed *feed)
{
    if (feed->peeked_bytes) {
        use_up(feed, feed->peeked_bytes);
        fcntl(feed->write_fd, F_SETPIPE_SZ, RELAY_BYTES);
    }
    if (feed->wants_room) {
        feed->wants_room = false;
        return;
    }
    ssize_t got = feed->is_read ? splice(STDIN_FILENO, NULL, feed->write_fd, NULL, RELAY_BYTES,
                                         SPLICE_F_NONBLOCK)
                                : peek(feed);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        fd_close(&feed->write_fd);
    if (got > 0 && !feed->is_read)
        feed->peeked_bytes = got;
    feed->wants_room = true;
}

bool feed_end(struct feed *feed)
{
    int left = 0;
    if (feed->peeked_bytes && ioctl(feed->read_fd, FIONREAD, &left) == 0 &&
        left < feed->peeked_bytes)
        use_up(feed, feed->peeked_bytes - left);
    bool is_read = feed->is_read;
    fd_close(&feed->read_fd);
    fd_close(&feed->write_fd);
    *feed = (struct feed){.start = feed->start, .read_fd = -1, .write_fd = -1};
    return is_read;
}
