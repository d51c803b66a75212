// Package agones tests Agones's SDK and allocator on the real binary, with Agones's own client for Node.js.
package agones
