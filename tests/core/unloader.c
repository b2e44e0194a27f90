/* `unloader PLUGIN own-thread|stuck-handler`: unloads plugin.c while a thread is blocked, and then
 * lets that thread end. It is not linked with Warren. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sem_t is_blocked, is_unloaded, has_ended;
static pthread_key_t end_of_thread;

/* It sets its key again once, so that it runs after every other destructor. */
static void note_end(void *round) {
    if (round == &is_blocked)
        pthread_setspecific(end_of_thread, &has_ended);
    else
        sem_post(&has_ended);
}

static void block(void *unused) {
    pthread_setspecific(end_of_thread, &is_blocked);
    sem_post(&is_blocked);
    sem_wait(&is_unloaded);
}

static void *use_and_block(void *plugin) {
    void (*use)(void) = NULL;
    *(void **)&use = dlsym(plugin, "use_on_this_thread");
    use();
    block(NULL);
    return NULL;
}

int main(int count, char **arguments) {
    void *plugin = count == 3 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!plugin)
        return EXIT_FAILURE;
    sem_init(&is_blocked, 0, 0);
    sem_init(&is_unloaded, 0, 0);
    sem_init(&has_ended, 0, 0);
    pthread_key_create(&end_of_thread, note_end);
    if (strcmp(arguments[2], "own-thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, use_and_block, plugin);
        pthread_detach(thread);
        sem_wait(&is_blocked);
    } else {
        void (*leave)(void (*)(void *), sem_t *) = NULL;
        *(void **)&leave = dlsym(plugin, "leave_a_stuck_handler");
        leave(block, &is_blocked);
    }
    dlclose(plugin);
    sem_post(&is_unloaded);
    sem_wait(&has_ended);
    puts("survived");
    return EXIT_SUCCESS;
}
