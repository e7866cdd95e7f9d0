package tree

import (
	"context"
	"fmt"

	"ndfs/internal/catalog"
)

func (c *Container) records(context.Context) (contents, error) {
	return nil, fmt.Errorf("%s: %w", c.URL(), catalog.ErrRecords)
}
