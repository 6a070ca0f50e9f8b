/*
 * extension_version.c
 *	  Reads the version of the extension's SQL objects.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "src/common/extension_version.h"

/* Returns pg_extension.extversion, or NULL if bwtree has no row there. */
static char *
get_extension_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum("bwtree"));
	scan =
		systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
	{
		bool isnull;
		Datum value = heap_getattr(row, Anum_pg_extension_extversion,
								   RelationGetDescr(catalog), &isnull);

		if (!isnull)
			version = TextDatumGetCString(value);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

bool
bwt_is_extension_at_least(long major, long minor)
{
	char *version = get_extension_version();
	char *end;
	long installed_major;

	if (version == NULL)
		return false;
	installed_major = strtol(version, &end, 10);
	if (installed_major != major)
		return installed_major > major;
	return *end == '.' && strtol(end + 1, NULL, 10) >= minor;
}
