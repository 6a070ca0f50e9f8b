/*
 * extension_version.h
 *	  Reads the version of the extension's SQL objects.
 *
 * A standby may have an older library than its primary.  So a file format is
 * used only after ALTER EXTENSION UPDATE to the release that introduced it, by
 * which the operator declares that every server has that release.
 */
#ifndef BWT_EXTENSION_VERSION_H
#define BWT_EXTENSION_VERSION_H

/*
 * Whether the extension's version in this database is major.minor or later.
 * Reads the system catalogs.
 */
extern bool bwt_is_extension_at_least(long major, long minor);

#endif
