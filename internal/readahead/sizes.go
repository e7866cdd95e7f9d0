// Package readahead decides what to fetch before it is read. It watches readers,
// and announces ranges to their extents. The cache does the fetching, under one
// bound on requests and one on buffers, so an announcement is only a wish.
package readahead

import "time"

// KernelBytes is the kernel's own readahead on a mount, where that can be set. It
// keeps several of the largest reads under way for one reader.
const KernelBytes = 4 << 20

// HeaderBytes is how much to fetch with the first bytes of a container. Most headers
// then take one round trip.
func HeaderBytes(size int64) int64 { return min(size/1024, 64<<10) }

const (
	// maxPageRead is the largest read that the kernel makes.
	maxPageRead = 1 << 20
	// headBytes of a file are announced when nothing is known of its reader.
	headBytes = 1 << 20
	// firstWindow is announced for a reader who is known to want the whole file.
	firstWindow = 64 << 20
	// maxWindow is the most that is announced ahead of a reader. It is somewhat
	// less than the cache's buffers, where those bytes wait.
	maxWindow = 144 << 20

	// A run of reads must be this long to count as sequential. It is then announced
	// windowGrowth times its length ahead.
	minRun       = 256 << 10
	windowGrowth = 32
	// The kernel delivers a sequential reader's requests a little out of order.
	reorderSlack = 2 * KernelBytes
	// maxRuns is how many threads may each read in order through one open file.
	maxRuns = 32

	// Whoever reads this many tensors of a container, without a long pause, is
	// taken to want them all.
	loadTensors = 3
	loadPause   = 10 * time.Second
	// A load in no order earns this much more of the container with each further
	// tensor, so that a look at a few does not fetch a terabyte.
	keepStep = 1 << 30
	// The kernel reads on into the start of a tensor's neighbour. So it takes minStarts
	// tensors, of which only the start was read, to show a reader who touches them all.
	// Each then earns the starts of startGrowth more, up to maxStarts ahead.
	minStarts   = loadTensors + 2
	startGrowth = 8
	maxStarts   = 96
)
