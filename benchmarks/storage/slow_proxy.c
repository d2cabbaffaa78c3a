/* A proxy on loopback that delays each request, and can refuse a share of them. It is in C, and
 * splices, because it has to share the cores with what is being measured.
 *
 * Usage: slow_proxy SERVER_PORT DELAY_MS FAILING_PERCENT. It prints its port, and then, for each
 * line that it is given, the bytes that it has passed on. Each request must come in one piece. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PIPE_SIZE = 1 << 20 };

static long server_port, delay_ms, failing_percent;
static atomic_long requests, bytes_passed;

static struct sockaddr_in loopback(long port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
}

static bool pass_request(int client, int server) {
    static const char refusal[] = "HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n";
    char request[16384];
    ssize_t size = read(client, request, sizeof request);
    if (size <= 0)
        return false;
    usleep((useconds_t)(1000 * delay_ms));
    /* 37 is coprime to 100, so the refusals are spread out. */
    if (atomic_fetch_add(&requests, 1) * 37 % 100 < failing_percent)
        return write(client, refusal, sizeof refusal - 1) > 0;
    return write(server, request, (size_t)size) == size;
}

static bool pass_answer(int server, int client, const int ends[2]) {
    ssize_t left = splice(server, NULL, ends[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK), moved = left;
    if (left > 0)
        atomic_fetch_add(&bytes_passed, left);
    for (; left > 0 && moved > 0; left -= moved)
        moved = splice(ends[0], NULL, client, NULL, (size_t)left, 0);
    return moved > 0;
}

static void *serve(void *argument) {
    int client = *(int *)argument, server = socket(AF_INET, SOCK_STREAM, 0), ends[2] = {-1, -1};
    free(argument);
    struct sockaddr_in address = loopback(server_port);
    bool open = server >= 0 && pipe(ends) == 0 &&
                connect(server, (struct sockaddr *)&address, sizeof address) == 0;
    if (open) {
        fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
        setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    struct pollfd sides[] = {{client, POLLIN}, {server, POLLIN}};
    while (open && poll(sides, 2, -1) > 0)
        open = sides[1].revents ? pass_answer(server, client, ends) : pass_request(client, server);
    int all[] = {client, server, ends[0], ends[1]};
    for (int i = 0; i < 4; i++)
        if (all[i] >= 0)
            close(all[i]);
    return NULL;
}

static void *accept_clients(void *listener) {
    for (int *client; (client = malloc(sizeof *client));) {
        pthread_t thread;
        *client = accept(*(int *)listener, NULL, NULL);
        if (*client < 0 || pthread_create(&thread, NULL, serve, client) != 0)
            _exit(1);
        pthread_detach(thread);
    }
    return NULL;
}

int main(int count, char **words) {
    static int listener;
    struct sockaddr_in address = loopback(0);
    pthread_t thread;
    if (count != 4)
        return 2;
    server_port = strtol(words[1], NULL, 10);
    delay_ms = strtol(words[2], NULL, 10);
    failing_percent = strtol(words[3], NULL, 10);
    signal(SIGPIPE, SIG_IGN);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 1024) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0 ||
        pthread_create(&thread, NULL, accept_clients, &listener) != 0)
        return 1;
    printf("%d\n", ntohs(address.sin_port));
    for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        printf("%ld\n", atomic_load(&bytes_passed));
    return 0;
}
