/* Numbers as short text and as small graphs. NaN stands for a number that is not known. */
#ifndef CLI_WATCH_FIGURES_H
#define CLI_WATCH_FIGURES_H

#include "pen.h"

#include <warren/discovery.h>

enum { FIGURE_SIZE = 32 };

/* A value, so that its text lasts as long as the expression that asked for it. */
struct figure {
    char text[FIGURE_SIZE];
};

struct figure figure_of_count(double count);     /* 12, 9876, 12.3k, 4.56M */
struct figure figure_of_rate(double rate);       /* The same, with a decimal below 10. */
struct figure figure_of_seconds(double seconds); /* 85us, 1.2ms, 340ms, 12s */
struct figure figure_of_share(double share);     /* 0%, 0.3%, 45% */

double backlog_of(const warren_service_info *service);

/* The last `width` of `count` values, oldest first, scaled to the highest of them. */
void draw_history(struct pen *pen, enum ink ink, const double *values, int count, int width);

/* `share` is from 0 to 1. */
void draw_bar(struct pen *pen, enum ink ink, double share, int width);

#endif
