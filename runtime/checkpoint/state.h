// What the parts of checkpointing share. Unless a function takes a Problem, it is collective, runs
// inside a statement, and returns false once the ranks have agreed on a failure.
#pragma once

#include "runtime/context.h"

#include <jansson.h>

typedef struct Checkpoint {
  const char *folder;
  int lock;     ///< A descriptor on rank 0, or -1.
  int64_t seal; ///< On rank 0: the checksum of the manifest that this run has read or written.
  /// The files that the run has opened and written, as the manifest has them. An output is null
  /// until the next checkpoint looks at it.
  json_t *inputs, *outputs;
  json_t *tensors; ///< Those in that manifest, with their ids alone.
  int64_t last_id;
  bool resumed;
  double saved_at;     ///< By the pace's clock.
  int64_t points_left; ///< If positive: safe points until the stop that a test has asked for.
} Checkpoint;

// folder.c: the files, for one rank.

const char *folder_path(Arena *arena, const char *folder, const char *name);
const char *folder_data_name(Arena *arena, uint64_t token, int64_t id, int rank);
bool folder_is_data_name(const char *name);

/// Makes the folder if need be, and locks it for the run with this token. `earlier` becomes the
/// token of a run that was killed there, or 0.
bool folder_lock(Checkpoint *checkpoint, uint64_t token, uint64_t *earlier, Problem *problem);
bool folder_is_locked_by(const char *folder, uint64_t token);
void folder_unlock(Checkpoint *checkpoint);

/// Sets `text`, to be freed, to a manifest whose version and checksum are right; or to NULL if the
/// folder has none.
bool folder_read(const char *folder, char **text, int64_t *seal, Problem *problem);

/// Puts a manifest in place, once it and the names of its files are on the disk.
bool folder_commit(const char *folder, json_t *manifest, int64_t *seal, Problem *problem);

/// Removes the data files that the folder's manifest does not name; and first, if `all`, that too.
void folder_sweep(const char *folder, bool all);

/// Writes a file's data, or a folder's names, to the disk.
bool folder_sync(const char *path, Problem *problem);

/// Likewise for a file and its name.
bool folder_sync_entry(const char *path, Problem *problem);

/// Says that the checkpoint cannot be trusted, for the cause in `problem`. Returns false.
bool folder_damaged(const char *folder, Problem *problem);

// together.c

/// Gives every rank rank 0's text, to be freed, or its NULL.
bool together_share(stag_context *context, char **text);

/// Returns, on rank 0, an array of every rank's `mine`; elsewhere an empty one; NULL on failure.
json_t *together_gather(stag_context *context, const json_t *mine);

// digest.c

/// The CRC-32 of a stretch of a file, for one rank.
bool digest_stretch(const char *path, int64_t offset, int64_t bytes, uint32_t *crc,
                    Problem *problem);

/// The size and the CRC-32 of a whole file, of which each rank reads a share. `bytes` is -1 if it
/// is not a regular file.
bool digest_file(stag_context *context, const char *path, int64_t *bytes, uint32_t *crc);

// identity.c

/// Adds the program, the command line, the inputs and the outputs.
bool identity_write(stag_context *context, Checkpoint *checkpoint, json_t *manifest);

/// Checks that the manifest is this run's, and takes over its inputs and outputs.
bool identity_check(stag_context *context, Checkpoint *checkpoint, const json_t *manifest);
void identity_note_input(stag_context *context, Checkpoint *checkpoint, int port);

/// Bytes as hexadecimal text, and back. The second fails unless there are exactly that many.
json_t *identity_hex(const void *data, size_t bytes);
bool identity_unhex(const json_t *text, void *data, size_t bytes);

// store.c

/// Writes the tensors that have changed. Returns the manifest's list of all, which has the pieces
/// of those on rank 0 only; or NULL on failure. `earlier` is the last list, on rank 0, or NULL.
json_t *store_tensors(stag_context *context, Checkpoint *checkpoint, const json_t *earlier);

/// Notes that the list is in the folder, so that its tensors are not written again.
void store_note_saved(stag_context *context, Checkpoint *checkpoint, const json_t *tensors);

// restore.c

/// Fills the slots, outside any statement.
bool restore_tensors(stag_context *context, Checkpoint *checkpoint, const json_t *manifest);

// piece.c

/// A box of a saved tensor.
typedef struct {
  Range *box;
  const char *path; ///< NULL if every entry is `fill`.
  int64_t offset, bytes;
  int64_t entries; ///< If sparse.
  uint32_t crc;
  stag_scalar fill;
} SavedPiece;

/// `path` is the file's bare name here.
json_t *piece_to_json(const Version *version, const SavedPiece *piece);

/// Fails if the piece cannot be part of this version.
bool piece_from_json(Arena *arena, const char *folder, const Version *version, const json_t *json,
                     SavedPiece *piece);
