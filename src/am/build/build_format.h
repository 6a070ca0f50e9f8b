/*
 * build_format.h
 *	  Chooses the format version of a new index file.
 */
#ifndef BWT_BUILD_FORMAT_H
#define BWT_BUILD_FORMAT_H

#include "utils/relcache.h"

#include "src/key/key_desc.h"
#include "src/storage/format.h"

/*
 * Returns the lowest format version that has every feature that "index" can use
 * and that the extension's version in this database permits.  Reads the system
 * catalogs.
 */
extern BwsFormatVersion bwt_choose_format_version(Relation index,
												  const BwtKeyDesc *keys);

#endif
