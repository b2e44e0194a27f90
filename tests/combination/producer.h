/* The program that publishes the messages or makes the calls. No fault strikes it. Main thread. */
#ifndef COMBINATION_PRODUCER_H
#define COMBINATION_PRODUCER_H

void producer_open(void);
void producer_close(void);

/* Returns once the broker has confirmed the messages, or once the calls have started. */
void producer_send(int first, int last);

#endif
