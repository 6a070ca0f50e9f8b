/*
 * model.h
 *	  A tree with a reference model, and operations that compare the two.
 *
 * The model has a state word for each member of the key set: PRESENT, ABSENT or
 * INDETERMINATE, and a change count.  A writer sets the word to INDETERMINATE
 * for the duration of its operation.  A reader loads the words before and after
 * its scan, and checks the result against each word that did not change.  With
 * one thread, no word changes.  A member has one writer at a time.
 */
#ifndef TEST_MODEL_H
#define TEST_MODEL_H

#include "bwtree_core/cursor.h"
#include "test/core/key_set.h"

#define MEGABYTE ((size_t) 1024 * 1024)
#define MAIN_SLOT MAX_WORKERS

#define TINY_NODE_LIMITS ((BwNodeLimits) {3, BW_MAX_NODE_BYTES, 1})

typedef enum Presence
{
	ABSENT,
	PRESENT,
	INDETERMINATE
} Presence;

typedef struct TestConfig
{
	KeyKind keys;
	uint32_t member_count;
	BwNodeLimits limits;
	size_t region_bytes; /* zero for DEFAULT_REGION_BYTES */

	bool cache;	  /* has a backing store, so leaves may be partial */
	bool partial; /* the initial leaf is partial */
} TestConfig;

typedef struct Record
{
	_Atomic uint32_t state;
	_Atomic uint64_t logged_generation; /* of its first insert, or zero */
} Record;

typedef struct Model Model;

/* One thread's connection to a model. */
typedef struct Client
{
	BwBackingStore backing_store; /* first, so callbacks can cast to Client */
	Model *model;
	uint32_t slot;
	BwThread thread;
	BwTreeContext context;
	BwCursor *cursor;
	uint32_t *states_before;
	bool *seen;

	uint32_t admit_one_in;		  /* zero for never */
	uint32_t request_load_one_in; /* likewise, for each read */
	uint32_t reject_load_one_in;
	bool ignores_load_requests; /* admit() does not grant requests_load */
	uint32_t backing_store_reads;
	bool allow_no_memory; /* BW_NO_MEMORY is an acceptable result */
} Client;

struct Model
{
	TestConfig config;
	KeySet *key_set;
	void *memory;
	BwRegion *region;
	BwUsage usage_at_start;
	BwTree *tree;
	Client *main;

	/* The backing store holds the entries of generations below "horizon". */
	BwGenerations generations;
	_Atomic uint64_t horizon;
	_Atomic uint64_t insert_slots[MAIN_SLOT + 1];

	_Atomic uint32_t writers_done;
	Record records[];
};

extern BwNodeLimits choose_small_limits(void);

extern Model *model_create(TestConfig config);

/* Checks the tree, retires it, and requires that all its memory is freed. */
extern void model_finish(Model *model);

/* As model_finish(), but without reading or checking the tree first. */
extern void model_retire(Model *model);

extern Presence model_get_presence(Model *model, uint32_t member_index);
extern void model_set_presence(Model *model, uint32_t member_index,
							   Presence presence);

extern Client *client_open(Model *model, uint32_t slot);
extern void client_close(Client *client);

extern BwStatus client_insert(Client *client, uint32_t member_index);
extern BwStatus client_delete(Client *client, uint32_t member_index);
extern BwStatus client_change(Client *client, uint32_t member_index,
							  bool insert);

/* The order in which client_change_all() inserts or deletes every member. */
typedef enum MemberOrder
{
	ASCENDING,
	DESCENDING,
	SCATTERED,
	MEMBER_ORDERS
} MemberOrder;

extern uint32_t get_member_index(MemberOrder member_order, uint32_t step,
								 uint32_t count);
extern void client_change_all(Client *client, MemberOrder member_order,
							  bool insert);
extern void client_insert_all(Client *client, MemberOrder member_order);
extern void client_delete_all(Client *client, MemberOrder member_order);

/* Each returns the number of entries found, and sets them in client->seen. */
extern uint32_t client_scan(Client *client, TestBound lower, TestBound upper,
							BwDirection direction);
extern uint32_t client_scan_all(Client *client);
extern uint32_t client_scan_random(Client *client);
extern uint32_t client_lookup(Client *client, uint32_t member_index);

extern BwDirection choose_direction(void);
extern void client_read(Client *client);
extern BwTreeSummary client_check(Client *client);

/* backing_store.c */
extern BwBackingStore make_backing_store(void);
extern uint64_t begin_insert_section(Client *client);
extern void end_insert_section(Client *client);

/*
 * Advances the current generation by "advance", and flushes all earlier
 * generations but the last "lag".
 */
extern void model_flush(Model *model, uint32_t advance, uint32_t lag);

typedef enum EvictionMode
{
	EVICT_UNREFERENCED,
	EVICT_FORCED
} EvictionMode;

/* One call of bw_evict_leaves(), whose result it returns. */
extern bool client_evict(Client *client, EvictionMode mode);

/* Repeats client_evict() until the sweep has passed the last leaf. */
extern void client_evict_all(Client *client, EvictionMode mode);

#endif
