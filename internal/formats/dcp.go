package formats

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/dcp"
)

const (
	dcpName      = "dcp"
	dcpMetadata  = ".metadata"
	dcpFirstRank = "__0" + dcpMetadata
	dcpEnding    = ".distcp"
)

var rankMetadata = regexp.MustCompile(`^__\d+\.metadata$`)

// dcpSets are folders of torch.distributed.checkpoint. Each is led by its .metadata, or by
// that of every rank if the ranks saved without collectives.
var dcpSets = SetFormat{
	nameOf: func(leader string) (string, bool) { return dcpName, leader == dcpMetadata || leader == dcpFirstRank },
	leadersOf: func(set string) Leaders {
		if set != dcpName {
			return Leaders{}
		}
		names := []string{dcpMetadata, dcpFirstRank}
		return Leaders{Starts: names, Usual: names}
	},
	// Other programs write a .metadata too. Match needs little, but a head of this length
	// is all of most, which saves a round trip.
	Leads:     dcp.Match,
	HeadBytes: 1 << 20,
	Peers:     dcpRanks,
	Open:      openDCP,
}

func openDCP(leaders ...format.File) (*Set, error) {
	checkpoint, err := dcp.Parse(leaders...)
	if err != nil {
		return nil, err
	}
	set := dataSet(checkpoint.Container, len(leaders))
	set.Join = func(parts []Part) (*format.Container, error) {
		if err := checkSizes(checkpoint.Container, parts); err != nil {
			return nil, err
		}
		files := make([]format.File, len(parts))
		for i, part := range parts {
			files[i] = format.File{Name: checkpoint.Files[i], ReaderAt: part.Reader, Size: part.Size}
		}
		return checkpoint.ReadValues(files)
	}
	return set, nil
}

func dcpRanks(leader string, list func() ([]string, error)) (ranks []string, err error) {
	if leader != dcpFirstRank {
		return nil, nil
	}
	names, err := list()
	if err != nil {
		return nil, err
	}
	// A rank that has data and no metadata did not finish its save.
	count := 1
	for _, name := range names {
		var rank int
		if _, err := fmt.Sscanf(name, "__%d", &rank); err == nil && (rankMetadata.MatchString(name) || strings.HasSuffix(name, dcpEnding)) {
			count = max(count, rank+1)
		}
	}
	for rank := range count {
		name := fmt.Sprintf("__%d%s", rank, dcpMetadata)
		if _, found := slices.BinarySearch(names, name); !found {
			return nil, fmt.Errorf("%s is missing, so rank %d did not finish its save: %w", name, rank, format.ErrCorrupt)
		}
		ranks = append(ranks, name)
	}
	return ranks, nil
}

// CheckFinished fails if the names in a folder are those of a distributed checkpoint that
// has data and no metadata, which is written last.
func CheckFinished(names []string) error {
	data := slices.IndexFunc(names, func(name string) bool { return endsInAny(name, []string{dcpEnding}) })
	if data < 0 || slices.Contains(names, dcpMetadata) || slices.Contains(names, dcpFirstRank) {
		return nil
	}
	return fmt.Errorf("it has %s but no %s: the save did not finish, or a copy left out that hidden file: %w", names[data], dcpMetadata, format.ErrCorrupt)
}

// isPartOfDCP reports whether a file means nothing without the rest of its folder.
func isPartOfDCP(name string, head []byte) bool {
	return endsInAny(name, []string{dcpEnding}) || dcp.Match(head)
}

func refusePartOfDCP(name string) error {
	folder, _ := path.Split(name)
	return fmt.Errorf("one part of a distributed checkpoint, which has whole tensors only together with the rest of its folder; read %s%s instead: %w",
		folder, dcpName, format.ErrUnsupported)
}
