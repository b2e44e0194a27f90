// The jobs of bench/bare.c with Go's client, amqp091-go, on the broker at WARREN_URL.
//
//	amqp091 rpc|pubsub COUNT WINDOW BYTES RATE      (a RATE of 0 means no limit)
//
// The worker is a second run of this program, and acknowledges each message. Requests have no
// confirm, deadline or expiration.
package main

// #cgo CFLAGS: -I${SRCDIR}/..
// #include "figures.h"
import "C"

import (
	"bytes"
	"context"
	"log"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	queue             = "amqp091"
	exchange          = "amq.topic"
	topic             = "amqp091.bench"
	prefetch          = 512
	workerVariable    = "BENCH_IS_WORKER"
	figuresDescriptor = 3 // The first of a child's ExtraFiles.
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func need(succeeded bool, action string) {
	if !succeeded {
		log.Fatal(action, " failed")
	}
}

func publish(channel *amqp.Channel, exchange, key string, message amqp.Publishing) {
	check(channel.PublishWithContext(context.Background(), exchange, key, false, false, message))
}

func runWorker(channel *amqp.Channel, isRPC bool, count int) {
	need(bool(C.figures_attach(figuresDescriptor)), "sharing the figures")
	must(channel.QueueDelete(queue, false, false, false))
	must(channel.QueueDeclare(queue, true, false, false, false, nil))
	check(channel.QueueBind(queue, topic, exchange, false, nil))
	check(channel.Qos(prefetch, 0, false))
	deliveries := must(channel.Consume(queue, "", false, false, false, false, nil))
	must(os.Stdout.WriteString("\n"))
	for number := 0; number < count; number++ {
		delivery, isOpen := <-deliveries
		need(isOpen, "receiving")
		if isRPC {
			reply := amqp.Publishing{CorrelationId: delivery.CorrelationId, Body: delivery.Body}
			publish(channel, "", delivery.ReplyTo, reply)
		} else {
			C.figures_note_arrived(C.long(number))
		}
		check(delivery.Ack(false))
	}
}

// startWorker returns when the worker is consuming.
func startWorker() *exec.Cmd {
	worker := exec.Command(must(os.Executable()), os.Args[1:]...)
	worker.Env = append(os.Environ(), workerVariable+"=1")
	worker.ExtraFiles = []*os.File{os.NewFile(uintptr(C.figures_descriptor()), "figures")}
	worker.Stderr = os.Stderr
	worker.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	ready := must(worker.StdoutPipe())
	check(worker.Start())
	must(ready.Read(make([]byte, 1)))
	return worker
}

func runCalls(channel *amqp.Channel, count, window int, body []byte) {
	replyQueue := must(channel.QueueDeclare("", false, true, true, false, nil)).Name
	replies := must(channel.Consume(replyQueue, "", true, false, false, false, nil))
	for sent, done := 0, 0; done < count; done++ {
		for ; sent < count && sent-done < window; sent++ {
			C.figures_note_sent(C.long(sent))
			request := amqp.Publishing{ReplyTo: replyQueue, CorrelationId: strconv.Itoa(sent), Body: body}
			publish(channel, "", queue, request)
		}
		need(len((<-replies).Body) == len(body), "the echo")
		C.figures_note_arrived(C.long(done))
	}
}

func runPublishes(channel *amqp.Channel, count, window int, body []byte) {
	check(channel.Confirm(false))
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, window))
	for sent, done := 0, 0; done < count; done++ {
		for ; sent < count && sent-done < window; sent++ {
			C.figures_note_sent(C.long(sent))
			publish(channel, exchange, topic, amqp.Publishing{Body: body})
		}
		need((<-confirms).Ack, "publishing")
	}
}

func numberAtLeast(least int, word string) int {
	number := must(strconv.Atoi(word))
	need(number >= least, "reading "+word)
	return number
}

func openBroker() *amqp.Connection {
	url := os.Getenv("WARREN_URL")
	need(url != "", "reading WARREN_URL")
	return must(amqp.Dial(url))
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("amqp091: ")
	if len(os.Args) != 6 || (os.Args[1] != "rpc" && os.Args[1] != "pubsub") {
		log.Fatal("Usage: amqp091 rpc|pubsub COUNT WINDOW BYTES RATE")
	}
	isRPC := os.Args[1] == "rpc"
	count := numberAtLeast(1, os.Args[2])
	window := numberAtLeast(1, os.Args[3])
	body := bytes.Repeat([]byte("x"), numberAtLeast(1, os.Args[4]))
	rate := numberAtLeast(0, os.Args[5])

	connection := openBroker()
	defer connection.Close()
	channel := must(connection.Channel())
	if os.Getenv(workerVariable) != "" {
		runWorker(channel, isRPC, count)
		return
	}
	need(bool(C.figures_prepare(C.long(count), C.long(rate))), "allocating")
	worker := startWorker()
	if isRPC {
		runCalls(channel, count, window, body)
	} else {
		runPublishes(channel, count, window, body)
	}
	check(worker.Wait())
	C.figures_print()
}
