//go:build !cgo

package cuda

import "errors"

// Probe fails: there is no binding in this build.
func Probe() (version string, devices []Device, err error) {
	return "", nil, errors.New("GPU staging is unavailable: this ndfs was built with CGO_ENABLED=0")
}
