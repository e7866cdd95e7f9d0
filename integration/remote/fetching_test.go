package remote_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/testkit"
)

func TestOnlyWhatIsReadIsFetched(t *testing.T) {
	t.Parallel()
	s := onS3(t).withModel()
	m, size := s.mount(), model().size()
	if counts := s.traffic(func() { testkit.Names(t, m.Dir) }); counts.ObjectRequests > 0 {
		t.Errorf("listing the folder took %+v", counts)
	}
	if counts := s.traffic(func() { testkit.Names(t, m.Path(modelName)) }); counts.ObjectBytes > size/10 {
		t.Errorf("listing the container took %+v", counts)
	}
	embed := model().tensors[0]
	for _, read := range []tensor{{name: "embed@100:200", data: embed.data[100<<10 : 200<<10]}, model().tensor("l2.up.weight"), embed} {
		counts := s.traffic(func() { testkit.Must(t, readTensors(m.Path(modelName), read)) })
		if counts.ObjectBytes > int64(len(read.data))+64<<10 {
			t.Errorf("the %d bytes of %s took %+v", len(read.data), read.name, counts)
		}
	}
	testkit.Must(t, readTensors(m.Path(modelName), model().tensor("l0.q.bias")))
	testkit.Eventually(t, "a third tensor to bring the rest", func() bool { return statusOf(m).Store.FetchedBytes == size })
}

func TestReadersShareEachFetch(t *testing.T) {
	t.Parallel()
	s := onS3(t).withModel()
	m := s.mount()
	var readers errgroup.Group
	for seed := range uint64(8) {
		readers.Go(func() error { return readTensors(m.Path(modelName), model().shuffled(seed)...) })
	}
	holds(t, m.Path(modelName, ".ndfs/source"), model().data)
	testkit.Must(t, readers.Wait())
	if fetched := s.counts().ObjectBytes; fetched != model().size() {
		t.Errorf("fetched %d bytes of an object of %d", fetched, model().size())
	}
}

func TestOrdinaryFilesReadAhead(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	s.put("plain", model().data)
	m := s.mount()
	// The kernel alone would ask for 128 KiB at a time.
	if counts := s.traffic(func() { holds(t, m.Path("plain"), model().data) }); counts.ObjectRequests > 60 {
		t.Errorf("reading in order took %+v", counts)
	}
}

func TestWrongGuessesChangeNothing(t *testing.T) {
	t.Parallel()
	var names []string
	var shapes [][]int64
	for i := range int64(200) {
		// Each run of equal layers ends just as it has been learnt.
		names, shapes = append(names, string(rune('α'+i))), append(shapes, []int64{20_000 + i/10*777 + i%2*9000})
	}
	s, uneven := onS3(t), pack(0, names, shapes)
	s.put(modelName, uneven.data)
	testkit.Must(t, readTensors(s.mount().Path(modelName), uneven.tensors...))
}
