/* The dead letters of a quorum queue, oldest first. The caller's thread owns the index, and lends
 * it to the I/O thread for each step of the rotation. */
#include "endpoints/receive/dead_letter_index.h"

#include "channel/origin.h"
#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "endpoints/receive/message_store.h"
#include "endpoints/receive/queue_rotation.h"
#include "endpoints/receive/temporary_exchange.h"

enum {
    PASS_MS = 1000,
    /* RabbitMQ 4.0 to 4.2 take turns between two priorities, so one copy is not yet the end. */
    COPIES_AT_END = 2,
};

struct indexed_letter {
    char id[DEAD_LETTER_ID_SIZE];
    bool is_marked;
    int64_t time_ms;
    int64_t serial;
    struct stored_message stored;
    UT_hash_handle hh;
    char key[];
};

/* Once round the queue. */
struct pass {
    int64_t number; /* On each copy that it puts back. */
    uint64_t first_length;
    uint64_t taken;
    uint64_t put_back; /* Different letters. */
    unsigned copies_in_row;
    bool is_over;
};

struct dead_letter_index {
    warren_node *node;
    char exchange[NAME_SIZE]; /* For the copies of a foreign queue's letters. Else empty. */
    const char *key;          /* Of the letter in hand, for indexed_letter_key. */
    struct queue_rotation *rotation;
    struct rotation_step step;
    struct pass pass;
    size_t page_size;
    bool saw_redelivery;             /* In the latest page. */
    struct indexed_letter *letters;  /* By id. */
    struct indexed_letter *unstored; /* The first that the store has not been given, or NULL. */
    uint64_t marked;
    struct message_store store;
};

static struct dead_letter_index *index_of(struct rotation_step *step) {
    return CONTAINER_OF(step, struct dead_letter_index, step);
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static warren_message *no_memory(void) {
    return message_faulty(WARREN_NO_RESOURCE, "out of memory");
}

/* ---- One letter, on the I/O thread ---- */

/* Here 0 stands for none. */
static void set_priority(warren_message *letter, uint8_t priority) {
    warren_message_remove_property(letter, WARREN_PROPERTY_PRIORITY);
    letter->priority = priority;
}

/* Returns a new, sealed message: the letter without what a pass or the broker added, and with what
 * it needs to keep its topic and its place. */
static warren_message *letter_in(const struct arrival *arrival, bool is_foreign) {
    static const char *const left_behind[] = {
        HEADER_BCC,       HEADER_DELIVERY_COUNT, "x-acquired-count",
        HEADER_DEAD_PASS, HEADER_DEAD_PRIORITY,
    };
    warren_message *letter = message_clone(arrival->message);
    if (letter->sealed || letter->fault_kind == WARREN_NO_RESOURCE)
        return letter;
    letter->fault = NULL; /* What could not be decoded is kept as its bytes. */
    letter->fault_kind = WARREN_OK;
    int64_t number = 0;
    if (warren_message_header_integer(letter, HEADER_DEAD_PRIORITY, &number))
        set_priority(letter, (uint8_t)number);
    if (!warren_message_header_integer(letter, HEADER_DEAD_SERIAL, &number))
        warren_message_set_header_integer(letter, HEADER_DEAD_SERIAL, dead_letter_next_serial());
    for (size_t i = 0; i < LENGTH_OF(left_behind); i++)
        warren_message_remove_header(letter, left_behind[i]);
    message_set_text(letter, PROPERTY_USER_ID, NULL); /* The broker allows only our own. */
    if (!is_foreign) {
        warren_message_remove_header(letter, HEADER_CC);
        origin_write(letter, origin_read_dead(arrival));
    }
    message_seal(letter);
    return letter;
}

/* A copy must not pass the letters that are still to be read. RabbitMQ 4.3 has strict priorities,
 * and treats none as 4. */
static warren_message *copy_of(const struct dead_letter_index *index, warren_message *letter) {
    const struct broker_version *broker = &index->node->connection.broker;
    const uint8_t lowest = broker->major && !rabbitmq_is_before(broker, 4, 3) ? 1 : 0;
    warren_message *copy = message_clone(letter);
    if (warren_message_set_header_integer(copy, HEADER_DEAD_PASS, index->pass.number) &&
        copy->priority != lowest) {
        warren_message_set_header_integer(copy, HEADER_DEAD_PRIORITY, copy->priority);
        set_priority(copy, lowest);
    }
    message_seal(copy);
    return copy;
}

static bool add_letter(struct dead_letter_index *index, warren_message *message, const char *id) {
    const size_t key_size = strlen(index->key) + 1;
    struct indexed_letter *letter = calloc(1, sizeof *letter + key_size);
    if (!letter)
        return false;
    memcpy(letter->key, index->key, key_size);
    memcpy(letter->id, id, sizeof letter->id);
    warren_message_header_integer(message, HEADER_DEAD_AT, &letter->time_ms);
    warren_message_header_integer(message, HEADER_DEAD_SERIAL, &letter->serial);
    HASH_ADD(hh, index->letters, id, sizeof letter->id, letter);
    if (!HASH_WAS_ADDED(letter)) {
        free(letter);
        return false;
    }
    letter->stored.message = warren_message_ref(message);
    if (!index->unstored)
        index->unstored = letter;
    return true;
}

enum fate { KEEP, REMOVE, NO_MEMORY };

typedef enum fate decision(struct dead_letter_index *index, warren_message *message,
                           const char *id);

static struct indexed_letter *find(const struct dead_letter_index *index, const char *id) {
    struct indexed_letter *letter = NULL;
    HASH_FIND(hh, index->letters, id, DEAD_LETTER_ID_SIZE, letter);
    return letter;
}

/* A second letter with the same id is a duplicate: a worker sent it twice, or a reader was cut off
 * between a copy and its ack. */
static enum fate add_or_remove_duplicate(struct dead_letter_index *index, warren_message *message,
                                         const char *id) {
    if (find(index, id))
        return REMOVE;
    return add_letter(index, message, id) ? KEEP : NO_MEMORY;
}

static enum fate remove_if_marked(struct dead_letter_index *index, warren_message *message,
                                  const char *id) {
    struct indexed_letter *letter = find(index, id);
    if (!letter || !letter->is_marked)
        return KEEP;
    letter->is_marked = false;
    index->marked--;
    return REMOVE;
}

static warren_message *replace(struct dead_letter_index *index, const struct arrival *arrival,
                               decision *decide) {
    int64_t pass = 0;
    warren_message_header_integer(arrival->message, HEADER_DEAD_PASS, &pass);
    const bool is_own_copy = pass == index->pass.number;
    index->pass.copies_in_row = is_own_copy ? index->pass.copies_in_row + 1 : 0;
    index->saw_redelivery |= arrival->redelivered;
    const bool is_foreign = index->exchange[0];
    index->key = is_foreign ? arrival->route.key : "";
    const struct route route =
        is_foreign ? (struct route){"", index->key} : origin_read_dead(arrival);
    warren_message *letter = letter_in(arrival, is_foreign);
    char id[DEAD_LETTER_ID_SIZE];
    enum fate fate = NO_MEMORY;
    if (message_is_sound(letter) && dead_letter_id(id, letter, route))
        fate = is_own_copy ? KEEP : decide(index, letter, id);
    index->pass.put_back += fate == KEEP && !is_own_copy;
    warren_message *copy = NULL;
    if (fate != REMOVE)
        copy = fate == KEEP ? copy_of(index, letter) : no_memory();
    warren_message_release(letter);
    return copy;
}

static warren_message *replace_while_indexing(struct rotation_step *step,
                                              const struct arrival *arrival) {
    return replace(index_of(step), arrival, add_or_remove_duplicate);
}

static warren_message *replace_while_removing(struct rotation_step *step,
                                              const struct arrival *arrival) {
    return replace(index_of(step), arrival, remove_if_marked);
}

/* ---- Passes ---- */

static void begin_pass(struct dead_letter_index *index) {
    index->pass = (struct pass){.number = dead_letter_next_serial()};
}

/* A reader that is killed returns its page, and the broker may drop what has no copy yet. So a page
 * is the smallest that gets round the queue in PASS_MS. Letters that were returned come first, and
 * may be at their limit. They go one at a time, unless they are more than one reader's page. */
static void resize_page(struct dead_letter_index *index, instant step_ns) {
    const bool is_at_risk = index->saw_redelivery && index->pass.taken <= ROTATION_PAGE_SIZE;
    const uint64_t steps = 1 + (uint64_t)((instant)PASS_MS * NS_PER_MS / (step_ns + 1));
    const uint64_t most = lesser(1 + index->step.length / steps, ROTATION_PAGE_SIZE);
    index->page_size = is_at_risk ? 1 : lesser(2 * index->page_size, most);
    index->saw_redelivery = false;
}

/* The pass is over when the queue holds only its copies. If letters have arrived, it is over when
 * it meets its copies, or at the latest when it has taken twice what the queue held. */
static bool take_page(struct dead_letter_index *index, uint64_t most, warren_error *error) {
    struct pass *pass = &index->pass;
    index->step.most = lesser(most, index->page_size);
    index->step.skip = pass->put_back;
    const instant start = clock_now();
    if (!queue_rotation_step(index->rotation, &index->step, error))
        return false;
    if (!pass->taken)
        pass->first_length = index->step.length;
    pass->taken += index->step.taken;
    pass->is_over = !index->step.taken || index->step.has_returned ||
                    pass->copies_in_row >= COPIES_AT_END ||
                    pass->taken > 2 * (pass->first_length + ROTATION_PAGE_SIZE);
    resize_page(index, clock_now() - start);
    return true;
}

static int compare_ages(const struct indexed_letter *first, const struct indexed_letter *second) {
    if (first->time_ms != second->time_ms)
        return first->time_ms < second->time_ms ? -1 : 1;
    if (first->serial != second->serial)
        return first->serial < second->serial ? -1 : 1;
    return strcmp(first->id, second->id);
}

static bool read_queue(struct dead_letter_index *index, warren_error *error) {
    index->step.replace = replace_while_indexing;
    for (begin_pass(index); !index->pass.is_over;) {
        if (!take_page(index, ROTATION_PAGE_SIZE, error))
            return false;
        for (; index->unstored; index->unstored = index->unstored->hh.next)
            if (!message_store_add(&index->store, &index->unstored->stored, error))
                return false;
    }
    HASH_SORT(index->letters, compare_ages);
    index->step.replace = replace_while_removing;
    return true;
}

/* While it finds only marked letters, it takes no more than are marked. So removing the oldest
 * usually moves no other letter. */
static bool remove_marked(struct dead_letter_index *index, uint64_t most, uint64_t *removed,
                          warren_error *error) {
    bool is_ok = true;
    for (begin_pass(index);
         is_ok && index->marked && index->pass.taken < most && !index->pass.is_over;) {
        const uint64_t left = most - index->pass.taken;
        is_ok = take_page(index, index->pass.put_back ? left : lesser(left, index->marked), error);
        *removed += index->step.removed;
    }
    return is_ok;
}

/* ---- The interface ---- */

struct dead_letter_index *dead_letter_index_open(warren_node *node, const char queue[NAME_SIZE],
                                                 bool is_foreign, warren_error *error) {
    struct dead_letter_index *index = allocate(sizeof *index, error);
    if (!index)
        return NULL;
    *index = (struct dead_letter_index){.node = node, .page_size = 1};
    if (!is_foreign || temporary_exchange_declare(index->exchange, node, queue, error))
        index->rotation = queue_rotation_open(node, queue, index->exchange, error);
    if (index->rotation && read_queue(index, error))
        return index;
    dead_letter_index_close(index);
    return NULL;
}

struct indexed_letter *dead_letter_index_next(const struct dead_letter_index *index,
                                              const struct indexed_letter *letter) {
    return letter ? letter->hh.next : index->letters;
}

const char *indexed_letter_id(const struct indexed_letter *letter) {
    return letter->id;
}

const char *indexed_letter_key(const struct indexed_letter *letter) {
    return letter->key;
}

warren_message *dead_letter_index_read(const struct dead_letter_index *index,
                                       const struct indexed_letter *letter, warren_error *error) {
    return message_store_read(&index->store, &letter->stored, error);
}

void dead_letter_index_mark(struct dead_letter_index *index, struct indexed_letter *letter) {
    index->marked += !letter->is_marked;
    letter->is_marked = true;
}

bool dead_letter_index_remove_near(struct dead_letter_index *index, size_t count, uint64_t *removed,
                                   warren_error *error) {
    return remove_marked(index, count, removed, error);
}

bool dead_letter_index_remove_all(struct dead_letter_index *index, uint64_t *removed,
                                  warren_error *error) {
    return remove_marked(index, UINT64_MAX, removed, error);
}

bool dead_letter_index_unlock(struct dead_letter_index *index, warren_error *error) {
    struct queue_rotation *rotation = index->rotation;
    index->rotation = NULL;
    return !rotation || queue_rotation_close(rotation, error);
}

void dead_letter_index_close(struct dead_letter_index *index) {
    dead_letter_index_unlock(index, NULL);
    temporary_exchange_delete(index->exchange, index->node);
    struct indexed_letter *letter = index->letters;
    HASH_CLEAR(hh, index->letters);
    while (letter) {
        struct indexed_letter *next = letter->hh.next;
        warren_message_release(letter->stored.message);
        free(letter);
        letter = next;
    }
    message_store_close(&index->store);
    free(index);
}
