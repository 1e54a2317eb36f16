/* How a process that serves one kernel ends: the relay, and the framed host.
 *
 * A thread that never enters Python watches for the end, so nothing that a controller does can put it off. */
#ifndef TELO_ENDING_H
#define TELO_ENDING_H

#include <stdbool.h>

/* Gives each closed standard stream /dev/null, so that no socket or file takes its number. */
void ending_fill_standard_streams(void);

/* Once `connection` is hung up on, or `ending_begin` is called, the process has `seconds` left. Then `overdue` has a
 * moment to say so, and the exit status is 1. Call it once. False, with errno set, if the thread would not start. */
bool ending_watch(int connection, double seconds, void (*overdue)(void));

/* From now on SIGINT, SIGTERM and SIGHUP shut the connection down. A SIGHUP that `nohup` ignores stays ignored. */
void ending_catch_signals(void);

/* The name of the first of those to arrive, or NULL. */
const char *ending_signal(void);

/* Starts the clock. From now on a standard output or error that takes nothing is given up, so that inverses can
 * print. */
void ending_begin(void);

/* Writes the text, or drops it if the descriptor takes nothing for a moment. */
void ending_say(int fd, const char *text);

#endif
