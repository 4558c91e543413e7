// Preloaded into the server: the thread that receives "HOLD" never comes back, like one in a loop that checks nothing.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

ssize_t recv(int socket, void *buffer, size_t length, int flags) {
    ssize_t (*real)(int, void *, size_t, int) = dlsym(RTLD_NEXT, "recv");
    ssize_t received = real(socket, buffer, length, flags);
    if (received == 4 && memcmp(buffer, "HOLD", 4) == 0) {
        send(socket, "HELD", 4, 0);
        for (;;) pause();
    }
    return received;
}
