/* Preloaded into the server, it keeps a second copy of the data folder that has only what was synced.
 *
 * DISK_DATA is the folder to watch, and DISK_SHADOW the folder for the copy, which holds for each inode:
 *   N.synced   a file's content as of its last fsync
 *   N.list     a folder's entries as of its last fsync, as lines of "inode is_folder name"
 *   N.pin      a hard link, so that the inode's number is not used again
 * While DISK_SHADOW has a file fail-write or fail-fsync, those calls fail. As on Linux, what a failed fsync should have
 * written is forgotten: it can still be read, and no later fsync writes it. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_DIRTY 4096

static struct {
    ino_t inode;
    off_t start, end;
} dirty[MAX_DIRTY];
static int dirty_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int is_watched(int fd, char *path) {
    char link[64];
    const char *data = getenv("DISK_DATA");
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return strncmp(path, data, strlen(data)) == 0;
}

static char *shadow(char *path, ino_t inode, const char *suffix) {
    snprintf(path, PATH_MAX, "%s/%llu.%s", getenv("DISK_SHADOW"), (unsigned long long)inode, suffix);
    return path;
}

static int is_failing(const char *call) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/fail-%s", getenv("DISK_SHADOW"), call);
    return access(path, F_OK) == 0;
}

static int slot_of(ino_t inode) {
    int slot = 0;
    while (slot < dirty_count && dirty[slot].inode != inode) slot++;
    return slot;
}

static ssize_t write_at(int fd, const void *bytes, size_t count, off_t offset) {
    char path[PATH_MAX];
    struct stat status;
    int watched = is_watched(fd, path);
    if (watched && is_failing("write")) return errno = ENOSPC, -1;
    ssize_t done = offset < 0 ? syscall(SYS_write, fd, bytes, count) : syscall(SYS_pwrite64, fd, bytes, count, offset);
    if (!watched || done <= 0 || fstat(fd, &status) != 0) return done;
    off_t start = offset < 0 ? lseek(fd, 0, SEEK_CUR) - done : offset;
    pthread_mutex_lock(&lock);
    int slot = slot_of(status.st_ino);
    if (slot == MAX_DIRTY) abort();
    if (slot == dirty_count) dirty[dirty_count++] = (typeof(dirty[0])){status.st_ino, start, start};
    if (start < dirty[slot].start) dirty[slot].start = start;
    if (start + done > dirty[slot].end) dirty[slot].end = start + done;
    pthread_mutex_unlock(&lock);
    return done;
}

ssize_t write(int fd, const void *bytes, size_t count) { return write_at(fd, bytes, count, -1); }
ssize_t pwrite(int fd, const void *bytes, size_t count, off_t offset) { return write_at(fd, bytes, count, offset); }
ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) { return write_at(fd, bytes, count, offset); }

static void sync_file(int fd, const struct stat *status, off_t start, off_t end) {
    static char buffer[1 << 16];
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    linkat(AT_FDCWD, link, AT_FDCWD, shadow(path, status->st_ino, "pin"), AT_SYMLINK_FOLLOW);
    int from = open(link, O_RDONLY), to = open(shadow(path, status->st_ino, "synced"), O_WRONLY | O_CREAT, 0600);
    if (from < 0 || to < 0) abort();
    for (ssize_t count; start < end; start += count) {
        count = pread(from, buffer, end - start < (off_t)sizeof buffer ? (size_t)(end - start) : sizeof buffer, start);
        if (count <= 0) break;
        if (syscall(SYS_pwrite64, to, buffer, count, start) != count) abort();
    }
    if (ftruncate(to, status->st_size) != 0) abort();
    close(from);
    close(to);
}

static void sync_folder(const char *folder, ino_t inode) {
    char draft[PATH_MAX], path[PATH_MAX];
    DIR *entries = opendir(folder);
    FILE *list = fopen(shadow(draft, inode, "draft"), "w");
    if (!entries || !list) abort();
    for (struct dirent *entry; (entry = readdir(entries));) {
        struct stat status;
        if (entry->d_name[0] == '.' || fstatat(dirfd(entries), entry->d_name, &status, 0) != 0) continue;
        linkat(dirfd(entries), entry->d_name, AT_FDCWD, shadow(path, status.st_ino, "pin"), 0);
        fprintf(list, "%llu %d %s\n", (unsigned long long)status.st_ino, S_ISDIR(status.st_mode), entry->d_name);
    }
    closedir(entries);
    fclose(list);
    rename(draft, shadow(path, inode, "list"));
}

int fsync(int fd) {
    char path[PATH_MAX];
    struct stat status;
    if (!is_watched(fd, path)) return 0;
    /* A real disk takes a moment, and a cut should often fall between a write and the end of its fsync. */
    usleep(500);
    pthread_mutex_lock(&lock);
    if (fstat(fd, &status) != 0) abort();
    int slot = slot_of(status.st_ino), fails = is_failing("fsync");
    off_t start = 0, end = 0;
    if (slot < dirty_count) {
        start = dirty[slot].start, end = dirty[slot].end;
        dirty[slot] = dirty[--dirty_count];
    }
    if (!fails && S_ISDIR(status.st_mode)) sync_folder(path, status.st_ino);
    if (!fails && S_ISREG(status.st_mode)) sync_file(fd, &status, start, end);
    pthread_mutex_unlock(&lock);
    return fails ? (errno = EIO, -1) : 0;
}

int fdatasync(int fd) { return fsync(fd); }
