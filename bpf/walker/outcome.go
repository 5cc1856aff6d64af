package walker

// An Outcome says how a walk in the kernel ended. The identity of a stack that has no
// frames is its outcome.
type Outcome = walkerOutcome

// The outcomes, which c/shared.h describes.
const (
	NoSpace       = walkerOutcomeNO_SPACE
	Whole         = walkerOutcomeWHOLE
	Cut           = walkerOutcomeCUT
	TooDeep       = walkerOutcomeTOO_DEEP
	KernelLimit   = walkerOutcomeKERNEL_LIMIT
	Unreadable    = walkerOutcomeUNREADABLE
	NoRules       = walkerOutcomeNO_RULES
	InExecve      = walkerOutcomeIN_EXECVE
	RegistersLost = walkerOutcomeNO_REGISTERS
	Not64Bit      = walkerOutcomeNOT_64BIT
	NoScratch     = walkerOutcomeNO_SCRATCH
	NoRoom        = walkerOutcomeNO_ROOM
	ThreadRunning = walkerOutcomeTHREAD_RUNNING
	FramesMissing = walkerOutcomeFRAMES_MISSING
	AskTable      = walkerOutcomeASK_TABLE
	AskRule       = walkerOutcomeASK_RULE
	AskMapping    = walkerOutcomeASK_MAPPING
	AskAlways     = walkerOutcomeASK_ALWAYS
	AskThread     = walkerOutcomeASK_THREAD
)

// HasSnapshot reports whether user space is to finish the walk.
func (o Outcome) HasSnapshot() bool { return o >= AskTable }

// Counts has these beside the outcomes.
const (
	// Unsent counts the times that a new stack found the buffer full.
	Unsent = walkerOutcomeUNSENT
	// RuleSearches counts misses of the cache of rules.
	RuleSearches = walkerOutcomeRULE_SEARCHES
	NumCounters  = walkerOutcomeCOUNTERS
)
