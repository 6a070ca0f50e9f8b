/*
 * create.h
 *	  Writes a new, empty index file.
 */
#ifndef BWS_CREATE_H
#define BWS_CREATE_H

#include "storage/bufmgr.h"

#include "src/storage/format.h"

/*
 * Writes an empty index, with the given format version and key encodings, in
 * one WAL record.  Raises an error if the fork is not empty.
 */
extern void bws_create_file(Relation rel, ForkNumber fork,
							BwsFormatVersion format_version,
							const uint8 encodings[INDEX_MAX_KEYS]);

#endif
