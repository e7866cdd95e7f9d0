package resolve

import (
	"context"

	"ndfs/internal/browse"
	"ndfs/internal/stores"
)

// Afresh returns a PATH as a node of a tree in this process, and trusts nothing that its
// store has said before. Unlike Use it asks no daemon, so it reads a mount of ndfs through
// that mount's plain files.
func (r *Resolver) Afresh(ctx context.Context, name string) (browse.Direct, error) {
	at, err := stores.Parse(name)
	if err != nil {
		return browse.Direct{}, err
	}
	inside, err := findInMount(at)
	if inside != nil {
		at.Path = inside.followLinks()
		inside, err = findInMount(at)
	}
	if err != nil {
		return browse.Direct{}, err
	}
	if inside == nil {
		c, err := r.Catalog(ctx, at)
		if err != nil {
			return browse.Direct{}, err
		}
		c.Invalidate()
		return r.directNode(ctx, at, at.String(), r.opts.Format, r.opts.Containers)
	}
	node, err := r.nodeThroughFiles(ctx, inside, name)
	if err != nil {
		return browse.Direct{}, err
	}
	return node.(mountedNode).Direct, nil
}
