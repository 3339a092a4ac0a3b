// A thread of its own draws the line, so the run does nothing for it but say when a round begins.
// A launcher forwards output through pipes, late and in no order between the two streams. So the
// first rank writes to the terminal of the process that started the launcher, and not through it.
#include "runtime/watch/progress.h"

#include "runtime/report/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

static const char OFFER[] = "STAG_TERMINAL"; // Holds PID@HOST.
static const char ERASE[] = "\r\033[K";
static const double FIRST_SECONDS = 1;
static const double TICK_SECONDS = 0.25;

// The host runs up to about a thousand statements ahead of the workers.
enum { KEPT_ROUNDS = 4096, USUAL_COLUMNS = 80, TEXT_BYTES = 256 };

typedef struct {
  int64_t statement; ///< Its first.
  stag_round round;
} Mark;

static struct {
  stag_context *context; ///< NULL while there is no line.
  FILE *terminal, *real_out, *log;
  pid_t owner; ///< The process that the shell has started.
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t stop_asked;
  bool stopping, drawn;
  bool mid_line; ///< The last thing printed has not ended its line.
  Mark *marks;   ///< A ring.
  int64_t mark_count;
  stag_round timed; ///< The round at which the thread first saw the present loop, and when.
  double timed_at;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void host_name(char name[HOST_NAME_MAX + 1]) {
  memset(name, 0, HOST_NAME_MAX + 1);
  gethostname(name, HOST_NAME_MAX);
}

void progress_offer_terminal(void) {
  char host[HOST_NAME_MAX + 1];
  char offer[TEXT_BYTES];
  host_name(host);
  snprintf(offer, sizeof offer, "%ld@%s", (long)getpid(), host);
  if (isatty(STDERR_FILENO))
    setenv(OFFER, offer, 1);
  else
    unsetenv(OFFER);
}

// The process that has offered its terminal, if it is on this machine, or else 0.
static pid_t find_offer(void) {
  char host[HOST_NAME_MAX + 1];
  host_name(host);
  const char *offer = getenv(OFFER);
  char *end = NULL;
  long owner = offer ? strtol(offer, &end, 10) : 0;
  return owner > 0 && owner <= INT_MAX && *end == '@' && strcmp(end + 1, host) == 0 ? (pid_t)owner
                                                                                    : 0;
}

typedef struct {
  char text[64];
} ProcPath;

static ProcPath proc_path(pid_t process, const char *name) {
  ProcPath path;
  snprintf(path.text, sizeof path.text, "/proc/%ld/%s", (long)process, name);
  return path;
}

static FILE *open_terminal(pid_t owner) {
  int fd = owner == getpid() ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                             : open(proc_path(owner, "fd/2").text, O_WRONLY | O_NOCTTY | O_CLOEXEC);
  // With TOSTOP, writing would stop a rank, which is never in the foreground.
  struct termios settings;
  bool usable = fd >= 0 && tcgetattr(fd, &settings) == 0 &&
                (owner == getpid() || !(settings.c_lflag & TOSTOP));
  FILE *terminal = usable ? fdopen(fd, "w") : NULL;
  if (!terminal && fd >= 0)
    close(fd);
  return terminal;
}

static bool owner_prints_to_terminal(void) {
  struct stat out;
  struct stat terminal;
  return stat(proc_path(progress.owner, "fd/1").text, &out) == 0 && S_ISCHR(out.st_mode) &&
         fstat(fileno(progress.terminal), &terminal) == 0 && out.st_rdev == terminal.st_rdev;
}

// A job in the background must not draw over the shell's prompt.
static bool owner_is_in_foreground(void) {
  enum { GROUP = 1, FOREGROUND_GROUP = 4 }; // Among the numbers that follow the name and the state.
  char status[2 * TEXT_BYTES] = "";
  FILE *file = fopen(proc_path(progress.owner, "stat").text, "re");
  if (!file)
    return false;
  size_t length = fread(status, 1, sizeof status - 1, file);
  fclose(file);
  char *at = memrchr(status, ')', length);
  if (!at || strlen(at) < strlen(") R"))
    return false;
  at += strlen(") R");
  long numbers[FOREGROUND_GROUP + 1];
  for (int k = 0; k <= FOREGROUND_GROUP; k++)
    numbers[k] = strtol(at, &at, 10);
  return numbers[FOREGROUND_GROUP] <= 0 || numbers[FOREGROUND_GROUP] == numbers[GROUP];
}

static void note_round(int64_t statement, stag_round round) {
  pthread_mutex_lock(&progress.lock);
  progress.marks[progress.mark_count++ % KEPT_ROUNDS] = (Mark){statement, round};
  pthread_mutex_unlock(&progress.lock);
}

// From here to the streams, the lock is held.

static stag_round round_of(int64_t statement) {
  for (int64_t k = progress.mark_count - 1; k >= max64(0, progress.mark_count - KEPT_ROUNDS); k--)
    if (progress.marks[k % KEPT_ROUNDS].statement <= statement)
      return progress.marks[k % KEPT_ROUNDS].round;
  return (stag_round){0};
}

static const char *show_duration(Arena *arena, double seconds) {
  int64_t whole = seconds < 1e12 ? (int64_t)(seconds + 0.5) : (int64_t)1e12;
  return whole < 3600 ? arena_format(arena, "%d:%02d", (int)whole / 60, (int)whole % 60)
                      : arena_format(arena, "%" PRId64 ":%02d:%02d", whole / 3600,
                                     (int)(whole / 60 % 60), (int)(whole % 60));
}

static const char *show_round(Arena *arena, stag_round round, double now) {
  if (round.line != progress.timed.line || round.done < progress.timed.done) {
    progress.timed = round;
    progress.timed_at = now;
  }
  if (round.line == 0)
    return "";
  const char *text = arena_format(arena, "  round %" PRIu64, round.done + 1);
  if (round.total == 0)
    return text;
  text = arena_format(arena, "%s of %" PRIu64 " (%d%%)", text, round.total,
                      (int)(100 * (double)round.done / (double)round.total));
  if (round.done < progress.timed.done + 2)
    return text;
  double each = (now - progress.timed_at) / (double)(round.done - progress.timed.done);
  return arena_format(arena, "%s, about %s left", text,
                      show_duration(arena, each * (double)(round.total - round.done)));
}

static void erase(void) {
  if (progress.drawn) {
    fputs(ERASE, progress.terminal);
    fflush(progress.terminal);
  }
  progress.drawn = false;
}

// The text is ASCII, so that its bytes are columns: a line that wraps cannot be erased.
static void draw(Position position, double now) {
  Arena arena = {0};
  stag_round round = round_of(position.statement);
  int line = position.line > 0 ? position.line : round.line;
  const char *text = arena_format(
      &arena, "[%s]%s%s", show_duration(&arena, now - progress.context->started),
      line > 0 ? arena_format(&arena, "  line %d", line) : "", show_round(&arena, round, now));
  struct winsize size;
  bool sized = ioctl(fileno(progress.terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  progress.drawn = !progress.mid_line && now >= progress.context->started + FIRST_SECONDS &&
                   owner_is_in_foreground();
  if (progress.drawn) {
    fprintf(progress.terminal, "\r%.*s\033[K", (sized ? size.ws_col : USUAL_COLUMNS) - 1, text);
    fflush(progress.terminal);
  }
  arena_free(&arena);
}

static void *tick(void *unused) {
  (void)unused;
  pthread_mutex_lock(&progress.lock);
  while (!progress.stopping) {
    struct timespec limit = timespec_of(seconds_now() + TICK_SECONDS);
    if (pthread_cond_timedwait(&progress.stop_asked, &progress.lock, &limit) == 0)
      continue;
    pthread_mutex_unlock(&progress.lock);
    Position position = executor_position(progress.context->executor);
    pthread_mutex_lock(&progress.lock);
    draw(position, seconds_now());
  }
  erase();
  pthread_mutex_unlock(&progress.lock);
  return NULL;
}

static ssize_t write_through(void *stream, const char *text, size_t size) {
  pthread_mutex_lock(&progress.lock);
  erase();
  bool written = fwrite(text, 1, size, stream) == size && fflush(stream) == 0;
  if (size > 0)
    progress.mid_line = text[size - 1] != '\n';
  pthread_mutex_unlock(&progress.lock);
  return written ? (ssize_t)size : 0;
}

static FILE *make_way(FILE *stream) {
  FILE *polite = fopencookie(stream, "w", (cookie_io_functions_t){.write = write_through});
  if (polite)
    setvbuf(polite, NULL, _IOLBF, BUFSIZ);
  return polite;
}

// Signals are left to the threads that expect them.
static bool start_thread(void) {
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&progress.stop_asked, &monotonic);
  pthread_condattr_destroy(&monotonic);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = pthread_create(&progress.thread, NULL, tick, NULL) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return started;
}

static void release(void) {
  stag_context *context = progress.context;
  if (context->out)
    fclose(context->out);
  if (progress.log)
    fclose(progress.log);
  context->out = progress.real_out;
  context->note_round = NULL;
  fclose(progress.terminal);
  pthread_cond_destroy(&progress.stop_asked);
  free(progress.marks);
  progress.context = NULL;
  progress.log = NULL;
}

void progress_start(stag_context *context) {
  const char *kind = getenv("TERM");
  pid_t owner = isatty(STDERR_FILENO) ? getpid() : find_offer();
  if (!context_speaks(context) || owner == 0 || (kind && strcmp(kind, "dumb") == 0))
    return;
  progress.terminal = open_terminal(owner);
  if (!progress.terminal)
    return;
  progress.context = context;
  progress.owner = owner;
  progress.stopping = progress.drawn = progress.mid_line = false;
  progress.marks = must_allocate(KEPT_ROUNDS, sizeof(Mark));
  progress.mark_count = 0;
  progress.timed = (stag_round){0};
  progress.real_out = context->out;
  progress.log = make_way(progress.terminal);
  context->out = make_way(owner_prints_to_terminal() ? progress.terminal : context->out);
  context->note_round = note_round;
  if (!context->out || !progress.log || !start_thread())
    release();
}

void progress_stop(void) {
  if (!progress.context)
    return;
  pthread_mutex_lock(&progress.lock);
  progress.stopping = true;
  pthread_cond_signal(&progress.stop_asked);
  pthread_mutex_unlock(&progress.lock);
  pthread_join(progress.thread, NULL);
  release();
}

FILE *progress_log(void) {
  return progress.log ? progress.log : stderr;
}
