// Package rawsocket reads and writes small messages without telling Go's scheduler, which is safe
// as a socket never blocks. A write often wakes its reader on the same core. The scheduler takes
// that for a blocked call, and hands the processor to another thread, and back.
//
// One read and one write may run at a time. The connection's deadlines and Close work as usual.
package rawsocket
