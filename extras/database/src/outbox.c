/* Turns a message into a row of the outbox, on the thread that is using the connection. */
#include <warren/outbox.h>

#include "clock.h"
#include "destination.h"
#include "errors.h"
#include "outbox_table.h"
#include "sql.h"
#include "stored_message.h"
#include "transaction.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>

enum { ID_SIZE = 33, MOST_DELAY_DAYS = 366, MS_PER_DAY = 24 * 60 * 60 * MS_PER_SECOND };

/* Fills in the columns that say where the message goes. They hold the caller's `topic` and
 * `destination` already. */
typedef bool row_addresser(struct sql_value *row, const warren_database *database,
                           const warren_outbox_options *options, warren_error *error);

/* ---- Where it goes ---- */

static bool refuse_option(bool is_set, const char *name, const char *what, warren_error *error) {
    return !is_set || fail(error, INVALID_ARGUMENT, "%s cannot have the option %s", what, name);
}

static bool refuse_event_options(const warren_outbox_options *options, const char *what,
                                 warren_error *error) {
    return refuse_option(options->sub_type, "sub_type", what, error) &&
           refuse_option(options->origin, "origin", what, error) &&
           refuse_option(options->origin_type, "origin_type", what, error);
}

static bool refuse_queue_options(const warren_outbox_options *options, const char *what,
                                 warren_error *error) {
    return refuse_option(options->queue_name, "queue_name", what, error) &&
           refuse_option(options->queue, "queue", what, error);
}

static bool require(const struct sql_value *value, const char *what, warren_error *error) {
    return value->size || fail(error, INVALID_ARGUMENT, "the %s is NULL or empty", what);
}

static struct sql_value exchange_of(const warren_outbox_options *options) {
    return sql_text(options->exchange ? warren_exchange_name(options->exchange) : NULL);
}

static bool address_to_queue(struct sql_value *row, const warren_outbox_options *options,
                             warren_error *error) {
    if (row[COLUMN_TOPIC].data || options->exchange || (options->queue && options->queue_name))
        return fail(
            error, INVALID_ARGUMENT,
            "a message to a queue has one of queue_name and queue, and no topic or exchange");
    row[COLUMN_KIND] = sql_text(options->queue ? KIND_FOREIGN_QUEUE : KIND_QUEUE);
    row[COLUMN_TOPIC] =
        sql_text(options->queue ? warren_queue_name(options->queue) : options->queue_name);
    return require(&row[COLUMN_TOPIC], "queue's name", error);
}

static bool address_publication(struct sql_value *row, const warren_database *database,
                                const warren_outbox_options *options, warren_error *error) {
    if (!refuse_event_options(options, "a publication", error) ||
        !refuse_option(options->dialect, "dialect", "a publication", error))
        return false;
    if (options->queue || options->queue_name)
        return address_to_queue(row, options, error);
    row[COLUMN_KIND] = sql_text(KIND_PUBLISH);
    row[COLUMN_DESTINATION] = exchange_of(options);
    return row[COLUMN_TOPIC].data || fail(error, INVALID_ARGUMENT, "the topic is NULL");
}

static bool address_event(struct sql_value *row, const warren_database *database,
                          const warren_outbox_options *options, warren_error *error) {
    row[COLUMN_KIND] = sql_text(KIND_EMIT);
    row[COLUMN_DESTINATION] = exchange_of(options);
    row[COLUMN_SUB_TYPE] = sql_text(options->sub_type);
    row[COLUMN_ORIGIN] =
        sql_text(options->origin ? options->origin : warren_process_name(database->process));
    row[COLUMN_ORIGIN_TYPE] = sql_text(options->origin_type);
    return require(&row[COLUMN_TOPIC], "event's type", error) &&
           refuse_queue_options(options, "an event", error) &&
           refuse_option(options->dialect, "dialect", "an event", error);
}

static bool address_request(struct sql_value *row, const warren_database *database,
                            const warren_outbox_options *options, warren_error *error) {
    const warren_dialect *dialect = options->dialect;
    if (dialect && destination_find_dialect(dialect->name) != dialect)
        return fail(error, INVALID_ARGUMENT,
                    "a relay knows only the dialects that come with Warren");
    row[COLUMN_KIND] = sql_text(KIND_SEND);
    row[COLUMN_DIALECT] = sql_text(dialect ? dialect->name : NULL);
    if (dialect && !row[COLUMN_TOPIC].data)
        row[COLUMN_TOPIC] = sql_text("");
    return require(&row[COLUMN_DESTINATION], "service", error) &&
           (dialect || require(&row[COLUMN_TOPIC], "operation", error)) &&
           refuse_event_options(options, "a request", error) &&
           refuse_queue_options(options, "a request", error) &&
           refuse_option(options->exchange, "exchange", "a request", error) &&
           refuse_option(options->delay_ms, "delay_ms", "a request", error) &&
           refuse_option(options->deliver_at_ms, "deliver_at_ms", "a request", error);
}

static bool set_times(struct sql_value *row, const warren_outbox_options *options,
                      warren_error *error) {
    const int64_t now = epoch_ms();
    const int64_t most_ms = (int64_t)MOST_DELAY_DAYS * MS_PER_DAY;
    if (options->delay_ms && options->deliver_at_ms)
        return fail(error, INVALID_ARGUMENT, "set delay_ms or deliver_at_ms, not both");
    if (options->deliver_at_ms < 0)
        return fail(error, INVALID_ARGUMENT, "deliver_at_ms is negative");
    if (options->delay_ms > (uint64_t)most_ms || options->deliver_at_ms - now > most_ms)
        return fail(error, TOO_LARGE, "a message can be delayed by %d days at most",
                    MOST_DELAY_DAYS);
    row[COLUMN_CREATED_AT] = sql_integer(now);
    if (options->delay_ms || options->deliver_at_ms)
        row[COLUMN_DELIVER_AT] = sql_integer(options->delay_ms ? now + (int64_t)options->delay_ms
                                                               : options->deliver_at_ms);
    return true;
}

static bool check_text(const struct sql_value *row, warren_error *error) {
    for (size_t i = 0; i < SHORT_COLUMN_COUNT; i++)
        if (!sql_check_text(row[i].data, outbox_short_column_names[i], error))
            return false;
    return true;
}

/* ---- What it is ---- */

static bool make_id(char id[ID_SIZE], warren_error *error) {
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return fail(error, OUT_OF_MEMORY, "cannot make a message id: %m");
    (void)snprintf(id, ID_SIZE, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return true;
}

/* Returns a property that fits a column of text. Any other stays among the properties. */
static const char *as_column(const warren_message *message, warren_property property) {
    const char *text = warren_message_property(message, property);
    return text && *text && is_plain_text(text, strlen(text)) ? text : NULL;
}

static bool insert(const warren_database *database, struct sql_value *row,
                   const warren_message *message, warren_error *error) {
    const char *id = as_column(message, WARREN_PROPERTY_MESSAGE_ID);
    const char *content_type = as_column(message, WARREN_PROPERTY_CONTENT_TYPE);
    const char *const in_columns[] = {id ? "message_id" : "", content_type ? "content_type" : "",
                                      NULL};
    const char *body = warren_message_data(message);
    const size_t size = warren_message_size(message);
    if (is_plain_text(body, size))
        row[COLUMN_BODY] = sql_text(body);
    else
        row[COLUMN_BODY_BYTES] = sql_bytes(body, size);
    char new_id[ID_SIZE];
    struct stored_metadata metadata;
    bool is_inserted = stored_metadata_write(&metadata, message, in_columns, error) &&
                       (id || make_id(new_id, error));
    if (is_inserted) {
        row[COLUMN_MESSAGE_ID] = sql_text(id ? id : new_id);
        row[COLUMN_CONTENT_TYPE] = sql_text(content_type ? content_type : "");
        row[COLUMN_PROPERTIES] = sql_text(metadata.properties);
        row[COLUMN_HEADERS] = sql_text(metadata.headers);
        is_inserted = outbox_insert(database->connection, row, error);
    }
    stored_metadata_free(&metadata);
    return is_inserted;
}

/* Takes `message`. */
static bool add(warren_database *database, row_addresser *address, const char *destination,
                const char *topic, warren_message *message, const warren_outbox_options *options,
                warren_error *error) {
    static const warren_outbox_options defaults;
    options = options ? options : &defaults;
    if (!database_is_usable(database, error)) {
        warren_message_release(message);
        return false;
    }
    const warren_node *node = warren_process_node(database->process);
    struct sql_value row[COLUMN_ID] = {
        [COLUMN_DESTINATION] = sql_text(destination),
        [COLUMN_TOPIC] = sql_text(topic),
        [COLUMN_SPACE] = sql_text(node ? warren_node_space(node) : NULL),
    };
    warren_error cause = {0};
    message = warren_message_for_storage(database->process, message, options->conversation, &cause);
    const bool is_added = transaction_check(database, &cause) && message &&
                          options_are_known(options, &cause) &&
                          address(row, database, options, &cause) && check_text(row, &cause) &&
                          set_times(row, options, &cause) && insert(database, row, message, &cause);
    warren_message_release(message);
    return is_added || transaction_fail(database, &cause, error);
}

/* ---- The public functions ---- */

bool warren_outbox_publish(warren_database *database, const char *topic, warren_message *message,
                           const warren_outbox_options *options, warren_error *error) {
    return add(database, address_publication, NULL, topic, message, options, error);
}

bool warren_outbox_publish_json(warren_database *database, const char *topic, json_t *value,
                                const warren_outbox_options *options, warren_error *error) {
    return warren_outbox_publish(database, topic, warren_message_from_json(value), options, error);
}

bool warren_outbox_emit(warren_database *database, const char *type, warren_message *message,
                        const warren_outbox_options *options, warren_error *error) {
    return add(database, address_event, NULL, type, message, options, error);
}

bool warren_outbox_emit_json(warren_database *database, const char *type, json_t *value,
                             const warren_outbox_options *options, warren_error *error) {
    return warren_outbox_emit(database, type, warren_message_from_json(value), options, error);
}

bool warren_outbox_send(warren_database *database, const char *service, const char *operation,
                        warren_message *arguments, const warren_outbox_options *options,
                        warren_error *error) {
    return add(database, address_request, service, operation, arguments, options, error);
}

bool warren_outbox_send_json(warren_database *database, const char *service, const char *operation,
                             json_t *arguments, const warren_outbox_options *options,
                             warren_error *error) {
    return warren_outbox_send(database, service, operation, warren_message_from_json(arguments),
                              options, error);
}

static bool read_stats(const struct sql_value *columns, void *stats) {
    const int64_t age_ms = columns[2].kind == SQL_INTEGER ? epoch_ms() - columns[2].integer : 0;
    *(warren_outbox_stats *)stats = (warren_outbox_stats){
        .waiting = (uint64_t)columns[0].integer,
        .set_aside = (uint64_t)columns[1].integer,
        .oldest_ms = (uint64_t)MAX(age_ms, 0),
    };
    return false;
}

bool warren_outbox_get_stats(warren_database *database, warren_outbox_stats *stats,
                             warren_error *error) {
    return database_is_usable(database, error) && handle_is_given(stats, "stats", error) &&
           transaction_check(database, error) &&
           outbox_count(database->connection, read_stats, stats, error);
}
