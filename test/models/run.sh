#!/bin/bash
# Usage: test/models/run.sh [OPTION...] [MODEL...]
#
# Has Spin search every state of the named models, or of all of them.  Each
# scenario must keep all invariants, and each variant must break the one that it
# names.  test/models/common.inc says how a model lists those.
#
# Options:
#   --full         also search the larger scenarios
#   --trace NAME   print the steps that break this variant or scenario
#   --dir DIR      work directory ($BWTREE_WORK, or /tmp/bwtree-UID)
set -euo pipefail
# shellcheck source=scripts/lib/sandbox.sh
. "$(dirname "$0")/../../scripts/lib/sandbox.sh"
# shellcheck source=scripts/lib/test_results.sh
. "$repo/scripts/lib/test_results.sh"

# compile_model MODEL: leaves the verifier in the current directory.
compile_model() {
	local options=(-O0)

	[[ ! $full ]] || options=(-O2 -DCOLLAPSE)
	cp "$repo/test/models/"{"$1.pml",*.inc} .
	run_quietly spin.log spin -a "$1.pml" &&
		run_quietly gcc.log gcc -w "${options[@]}" -DSAFETY -DNOFAIR -DMEMLIM=2048 -o pan pan.c
}

# Prints "holds", the invariant that broke, or why the search proves nothing.
parse_search_result() {
	awk '
		/^pan:[0-9]+: assertion violated/ { sub(/^now\./, "", $4); broken = $4 }
		/^pan:[0-9]+: invalid end state/ { broken = "no_deadlock" }
		/max search depth too small|Search not completed/ { partial = 1 }
		/ errors: 0$/ { clean = 1 }
		END { print broken ? broken : clean && !partial ? "holds" : "an unfinished search" }
	' "$1"
}

# search_states MODEL NAME SCENARIO_NUMBER VARIANT_NUMBER EXPECTED_RESULT
search_states() {
	local log=$2.log result states

	[[ ! $traced || $traced == "$2" ]] || return 0
	rm -f "$1.pml.trail"
	SCENARIO=$3 VARIANT=$4 ./pan -n -m20000 -w20 >"$log" 2>&1 || true
	result=$(parse_search_result "$log")
	states=$(awk '/states, stored/ { print $1 }' "$log")
	[[ ! $traced || ! -f $1.pml.trail ]] ||
		SCENARIO=$3 VARIANT=$4 ./pan -r -v -n | grep -E '^ *[0-9]+: proc' || true

	if [[ $result != "$5" ]]; then
		record_failure "models/$1 $2" "(expected $5, got $result; see $PWD/$log)"
	elif [[ $result == holds ]]; then
		record_pass "models/$1 $2 holds in all $states states"
	else
		record_pass "models/$1 $2 breaks $result"
	fi
}

run_model() {
	local -A scenarios=()
	local name number kind invariant scenario includes variants=0

	mkdir -p "$work/models/$1"
	cd "$work/models/$1"
	compile_model "$1" || {
		record_failure "models/$1" "does not compile"
		return
	}
	mapfile -t includes < <(sed -n 's/^#include "\(.*\)"$/\1/p' "$1.pml")
	while read -r _ name number _ kind invariant _ scenario _; do
		case $kind in
		quick | full)
			scenarios[$name]=$number
			[[ $kind == full && ! $full ]] || search_states "$1" "$name" "$number" 0 holds
			;;
		breaks)
			if [[ -v scenarios[$scenario] ]]; then
				variants=$((variants + 1))
				search_states "$1" "$name" "${scenarios[$scenario]}" "$number" "$invariant"
			elif ! grep -qE "^#define $scenario\s.* scenario" "$repo"/test/models/*.pml; then
				record_failure "models/$1 $name" "(no model defines the scenario $scenario)"
			fi
			;;
		esac
	done < <(grep -hE '^#define \w+\s+[0-9]+\s+/\* (quick scenario|full scenario|breaks)' \
		"$1.pml" "${includes[@]}")
	((variants > 0)) || record_failure "models/$1" "has no broken variant"
}

directory=$default_work full='' traced='' models=()
while (($#)); do
	case $1 in
	--full) full=yes ;;
	--trace) require_value "$@" && traced=$2 && shift ;;
	--dir) require_value "$@" && directory=$2 && shift ;;
	-h | --help) print_usage && exit ;;
	*)
		[[ $1 != */* && -f $repo/test/models/$1.pml ]] ||
			die "unknown model or option \"$1\"; try --help"
		models+=("$1")
		;;
	esac
	shift
done
((${#models[@]})) || mapfile -t models < <(basename -s .pml "$repo"/test/models/*.pml)

require_packages spin gcc libc6-dev
open_work_directory "$directory"
for model in "${models[@]}"; do
	run_model "$model"
done
exit_with_totals
