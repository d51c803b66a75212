// Package install tests portd as it is installed: from the .deb, and by go install.
package install
