/* A private PostgreSQL for a test that stops or kills it: scripts/postgres from C. It is removed
 * when it is closed or when the test ends. Whatever goes wrong fails the test. */
#ifndef DATABASE_PRIVATE_POSTGRES_H
#define DATABASE_PRIVATE_POSTGRES_H

/* From then on, store.h uses this server. It sets the environment, so call it before any thread
 * starts. A test can have one. */
struct private_postgres *private_postgres_open(void);
void private_postgres_close(struct private_postgres *server);

/* `verb` is "stop", "kill", "start" or "restart". Returns when it is done. */
void private_postgres_run(const struct private_postgres *server, const char *verb);

#endif
