/* The same network faults on either transport: a proxy in front of RabbitMQ, or mem://'s own fault
 * injector. They hit the nodes that connect to faults_url, and no others. Any thread may call
 * these, a handler's too. Whatever goes wrong fails the test.
 *
 *     struct faults *faults = faults_open(_i);
 *     warren_node *node = eager_node(faults_url(faults), NULL);
 *
 * Once a cut has returned, nothing more that the node sends on that connection reaches the broker.
 * The node itself learns of the cut a moment later, and RabbitMQ does too. */
#ifndef SUPPORT_FAULTS_H
#define SUPPORT_FAULTS_H

#include "support/outage.h"

struct faults;

/* In front of the broker at test_url(transport). Close the nodes first. */
struct faults *faults_open(int transport);
void faults_close(struct faults *faults);

/* Borrowed. */
const char *faults_url(const struct faults *faults);

/* Ends the present connections at both ends. The node reconnects. */
void faults_cut(struct faults *faults);

/* Ends them for the node, which reconnects. The broker keeps their consumers, unacknowledged
 * deliveries and exclusive queues, and goes on delivering to them, until faults_notice. */
void faults_cut_unnoticed(struct faults *faults);
void faults_notice(struct faults *faults);

/* While it refuses, new connections fail. Those that exist go on. */
void faults_refuse(struct faults *faults, bool refuse);

/* What the broker sees when a program dies: a cut, and no return. The node's handlers still run on
 * what it holds, without effect. Give the node a short close_timeout_ms. */
void faults_crash(struct faults *faults);

/* On RabbitMQ: how many of these nodes' consumers it has cancelled at their request. A quorum
 * queue's count of consumers does not tell, since it includes those that still hold deliveries. */
long faults_count_cancels(struct faults *faults);

/* New: an array of the names of the queues that exist now and start with SPACE.`prefix`, where
 * SPACE is that of `node`. On RabbitMQ it knows the queues that were declared through any
 * faults_url of this test, and `node` asks the broker about each. */
json_t *faults_list_queues(int transport, warren_node *node, const char *prefix);
size_t faults_count_queues(int transport, warren_node *node, const char *prefix);

#endif
