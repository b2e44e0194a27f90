/* A subscriber without a handler: the I/O thread fills its tray, and any thread takes from it. */
#ifndef ENDPOINTS_PULL_H
#define ENDPOINTS_PULL_H

#include "endpoints/subscriber.h"

void tray_init(struct tray *tray);
void tray_destroy(struct tray *tray);

/* These make up the listener type of such a subscriber. */
void tray_keep(struct delivery *delivery);
void tray_resume(warren_listener *listener);
void tray_stop(warren_listener *listener);

#endif
