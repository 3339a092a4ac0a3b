// The line that shows a long run's progress on a terminal. A terminal belongs to the process, so
// there is one such line at most, and only a program's main() uses this.
#pragma once

#include "runtime/context.h"

/// Lets the ranks that this process is about to start find its terminal, if it has one.
void progress_offer_terminal(void);

/// Does nothing unless this is the first rank, and standard error is a terminal. The context's
/// printing then makes way for the line, until progress_stop() removes it.
void progress_start(stag_context *context);
void progress_stop(void);

/// Standard error, or while there is a line, a stream to the same place that makes way for it.
FILE *progress_log(void);
