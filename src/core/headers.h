/* The names of the headers that Warren puts on the wire. */
#ifndef CORE_HEADERS_H
#define CORE_HEADERS_H

#define HEADER_REPLY_BY "reply-by"
#define HEADER_SENDER "sender"
#define HEADER_CONVERSATION "conversation"
#define HEADER_ACTOR "actor"
#define HEADER_ROLES "roles"
#define HEADER_TRACEPARENT "traceparent"
#define HEADER_TRACESTATE "tracestate"
#define HEADER_SIGNATURE "signature"
#define HEADER_WAITING "waiting"
#define HEADER_SEQUENCE "seq"
#define HEADER_SOURCE "source"
#define HEADER_WORKER "worker-id"
#define HEADER_FAILURE_ID "failure-id"
#define HEADER_NOTICE "control-notice"
#define HEADER_PART_CREDIT "part-credit"
#define HEADER_PART_IDLE "part-idle-ms"
#define HEADER_PART_KEY "part-key"
#define HEADER_STREAM_ID "stream-id"
#define HEADER_STREAM_OFFSET "x-stream-offset" /* The broker sets it. */
#define HEADER_CC "CC" /* The broker reads these two as lists of further routing keys. */
#define HEADER_BCC "BCC"
#define HEADER_MILLISECONDS "timestamp_in_ms" /* For these four, see timestamps.h. */
#define HEADER_BROKERS_MILLISECONDS "x-broker-timestamp-in-ms"
#define HEADER_ORIGINAL_MILLISECONDS "x-original-timestamp-in-ms"
#define HEADER_ORIGINAL_TIMESTAMP "x-original-timestamp"
#define HEADER_UNDECODED "undecoded-headers"
#define HEADER_DROPPED "dropped-headers"
#define HEADER_ORIGINAL_EXCHANGE "original-exchange"
#define HEADER_ORIGINAL_KEY "original-key"
#define HEADER_REDELIVERED "redelivered"         /* On the republished remainder of a pack. */
#define HEADER_DELIVERY_COUNT "x-delivery-count" /* A quorum queue sets it. */
#define HEADER_RETURNED "x-redelivered" /* These two are on a copy that resets that count. */
#define HEADER_ROTATION "x-rotation"
#define HEADER_DEATH "x-death" /* The broker sets it. */
#define HEADER_ATTEMPTS "failed-attempts"
#define HEADER_RETRY_AT "x-retry-at" /* Signatures do not cover an x- header. */
#define HEADER_RETRY_EXPIRY "x-retry-expiry"
#define HEADER_ORIGINAL_EXPIRATION                                                                 \
    "x-original-expiration" /* A copy cannot keep these two properties. */
#define HEADER_ORIGINAL_USER_ID "x-original-user-id"
#define HEADER_DEAD_REASON "dead-reason"
#define HEADER_DEAD_QUEUE "dead-queue"
#define HEADER_DEAD_AT "dead-at"
#define HEADER_DEAD_SERIAL "x-dead-serial" /* These three start with "x-" to stay unsigned. */
#define HEADER_DEAD_PASS "x-dead-pass"
#define HEADER_DEAD_PRIORITY "x-dead-priority"
#define HEADER_DELIVER_AT "x-deliver-at"
#define HEADER_DELAY_EXIT "x-delay-exit"
#define HEADER_DELAY_EXPIRATION "x-delay-expiration"
#define HEADER_DELAY_RUNG "x-delay-" /* The rung's seconds follow. It has one of these values. */
#define DELAY_WAIT "wait"
#define DELAY_WAIT_HIGH "wait-high"
#define DELAY_SKIP "skip"

/* The values of HEADER_NOTICE, and the type property of a streamed part. */
#define NOTICE_CANCEL "cancel"
#define NOTICE_CREDIT "credit"
#define NOTICE_PROBE "probe"
#define NOTICE_GONE "gone" /* A caller sends this one to itself. */
#define TYPE_PART "part"

/* The broker and Warren record in these what has become of a message in its queues. */
#define QUEUE_HISTORY_HEADERS                                                                      \
    HEADER_DEATH, HEADER_DELIVERY_COUNT, "x-acquired-count", "x-first-death-exchange",             \
        "x-first-death-queue", "x-first-death-reason", "x-last-death-exchange",                    \
        "x-last-death-queue", "x-last-death-reason", HEADER_STREAM_OFFSET, HEADER_RETURNED,        \
        HEADER_ROTATION, HEADER_RETRY_AT, HEADER_RETRY_EXPIRY, HEADER_DEAD_REASON,                 \
        HEADER_DEAD_QUEUE, HEADER_DEAD_AT, HEADER_DEAD_SERIAL, HEADER_DEAD_PASS,                   \
        HEADER_DEAD_PRIORITY

/* These headers describe one hop from a sender to a receiver. They are removed when a received
 * message is sent again. */
#define PER_HOP_HEADERS                                                                            \
    HEADER_SIGNATURE, HEADER_REPLY_BY, HEADER_SENDER, HEADER_CONVERSATION, HEADER_ACTOR,           \
        HEADER_ROLES, HEADER_TRACEPARENT, HEADER_TRACESTATE, HEADER_WAITING, HEADER_STREAM_ID,     \
        HEADER_STREAM_OFFSET, HEADER_SEQUENCE, HEADER_SOURCE, HEADER_ORIGINAL_EXCHANGE,            \
        HEADER_ORIGINAL_KEY, HEADER_ATTEMPTS, HEADER_DEAD_REASON, HEADER_DEAD_QUEUE,               \
        HEADER_DEAD_AT, HEADER_WORKER, HEADER_NOTICE, HEADER_PART_CREDIT, HEADER_PART_IDLE,        \
        HEADER_PART_KEY, HEADER_CC, HEADER_BCC, HEADER_RETRY_AT, HEADER_DEAD_SERIAL,               \
        HEADER_BROKERS_MILLISECONDS, HEADER_ORIGINAL_MILLISECONDS, HEADER_ORIGINAL_TIMESTAMP,      \
        HEADER_RETURNED, HEADER_ROTATION, HEADER_RETRY_EXPIRY, HEADER_ORIGINAL_EXPIRATION,         \
        HEADER_ORIGINAL_USER_ID, HEADER_DELIVER_AT

#endif
