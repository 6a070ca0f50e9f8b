/*
 * dead_set_write.h
 *	  Writes a dead-TID set.
 */
#ifndef BWS_DEAD_SET_WRITE_H
#define BWS_DEAD_SET_WRITE_H

#include "src/storage/dead/dead_set.h"
#include "src/storage/manifest_update.h"

/*
 * Writes a non-empty array as a new set, whose version is the one that update
 * will publish.  Overwrites the items.  Does not change the manifest.
 */
extern BwsDeadSet bws_write_dead_set(BwsManifestUpdate *update,
									 BwsDeadItems *array);

#endif
