/* Writes the sections of the `warren top` page, fitted to the writer's width. Main thread. */
#ifndef CLI_DISPLAY_VIEW_H
#define CLI_DISPLAY_VIEW_H

#include "stats.h"
#include "writer.h"

/* One line. */
void view_summary(struct writer *writer, const struct stats *stats, const char *space);

/*
 * Writes a line of headings and a line per service. A service with several operations in use also
 * gets a line per operation.
 */
void view_services(struct writer *writer, const struct stats *stats, bool has_graphs);

/* A line of headings, then the processes, the stuck ones first. */
void view_processes(struct writer *writer, const struct stats *stats);

#endif
