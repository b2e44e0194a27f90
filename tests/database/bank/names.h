/* The names that the bank's test and its worker program agree on. */
#ifndef BANK_NAMES_H
#define BANK_NAMES_H

#define BANK_SERVICE "bank"
#define TRANSFER_OPERATION "transfer"
#define TRANSFER_TOPIC "transfer"
#define TRANSFERS_QUEUE "transfers"
#define TRANSFER_EVENT "transfer.made"
#define EVENTS_QUEUE "events"

#endif
