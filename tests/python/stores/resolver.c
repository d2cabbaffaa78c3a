/* Preloaded by a test, so that every host name has the addresses 127.0.0.2 to 127.0.0.5. */
#include <dlfcn.h>
#include <netdb.h>
#include <stddef.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    static const char *const addresses[] = {"127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"};
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) =
        dlsym(RTLD_NEXT, "getaddrinfo");
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        int failure = real(addresses[i], service, hints, out);
        if (failure)
            return failure;
        while (*out)
            out = &(*out)->ai_next;
    }
    return 0;
}
