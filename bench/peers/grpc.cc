/* Unary gRPC calls over loopback to a forked server, with no broker.
 *
 *   grpc COUNT WINDOW RATE      (a RATE of 0 means no limit)
 *
 * Each end runs one completion queue on one thread, and reuses its messages. The message is the
 * order of `warren bench --typed`, which both ends build and read field by field. */
extern "C" {
#include "baseline.h"
#include "figures.h"
}

#include "benchmark_order.grpc.pb.h"

#include <array>
#include <chrono>
#include <cstdio>
#include <grpcpp/grpcpp.h>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr long most_window = 100000;
constexpr int order_lines = 3;
constexpr int connect_timeout_seconds = 30;
constexpr const char *loopback = "127.0.0.1:";

long count;
long window;

/* ---- The order, as in cli/benchmark_body.c ---- */

struct Line {
    std::string_view sku;
    int count;
    int cents;
};

struct Order {
    long number;
    std::string_view name;
    std::string_view city;
    std::array<Line, order_lines> lines;
    bool is_paid;
    std::string_view note;
};

Order order_numbered(long number) {
    return {number, "Ada", "Oslo", {{{"A-100", 2, 1999}, {"B-200", 1, 450}, {"C-300", 12, 75}}},
            true,   ""};
}

bool order_matches(const Order &order, long number) {
    const Order sent = order_numbered(number);
    for (size_t i = 0; i < order_lines; i++)
        if (order.lines[i].sku != sent.lines[i].sku ||
            order.lines[i].count != sent.lines[i].count ||
            order.lines[i].cents != sent.lines[i].cents)
            return false;
    return order.number == sent.number && order.is_paid == sent.is_paid &&
           order.name == sent.name && order.city == sent.city && order.note == sent.note;
}

void write_order(bench::Order &message, const Order &order) {
    message.set_number(order.number);
    message.mutable_customer()->set_name(order.name.data(), order.name.size());
    message.mutable_customer()->set_city(order.city.data(), order.city.size());
    message.clear_lines();
    for (const Line &line : order.lines) {
        bench::Line *added = message.add_lines();
        added->set_sku(line.sku.data(), line.sku.size());
        added->set_count(line.count);
        added->set_cents(line.cents);
    }
    message.set_paid(order.is_paid);
    message.set_note(order.note.data(), order.note.size());
}

Order read_order(const bench::Order &message) {
    need(message.has_customer() && message.lines_size() == order_lines, "reading an order");
    Order order{
        message.number(), message.customer().name(), message.customer().city(), {}, message.paid(),
        message.note()};
    for (int i = 0; i < order_lines; i++) {
        const bench::Line &line = message.lines(i);
        order.lines[i] = {line.sku(), line.count(), line.cents()};
    }
    return order;
}

template <typename Tag> Tag &next_completed(grpc::CompletionQueue &queue) {
    void *tag = nullptr;
    bool succeeded = false;
    need(queue.Next(&tag, &succeeded) && succeeded, "a call");
    return *static_cast<Tag *>(tag);
}

/* ---- The server ---- */

struct ServerCall {
    std::optional<grpc::ServerContext> context; /* gRPC needs a new one for each call. */
    std::optional<grpc::ServerAsyncResponseWriter<bench::Order>> writer;
    bench::Order request;
    bench::Order reply;
    bool is_answered = false;
};

void accept_call(bench::Echo::AsyncService &service, grpc::ServerCompletionQueue &queue,
                 ServerCall &call) {
    call.writer.reset();
    call.writer.emplace(&call.context.emplace());
    call.is_answered = false;
    service.RequestEcho(&*call.context, &call.request, &*call.writer, &queue, &queue, &call);
}

void run_server() {
    bench::Echo::AsyncService service;
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort(std::string(loopback) + "0", grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(&service);
    const auto queue = builder.AddCompletionQueue();
    const auto server = builder.BuildAndStart();
    need(server && port != 0, "listening");
    /* A call may arrive before an answered one is ready for reuse. */
    std::vector<ServerCall> calls(2 * window);
    for (ServerCall &call : calls)
        accept_call(service, *queue, call);
    baseline_report_ready(port);

    for (long done = 0; done < count;) {
        auto &call = next_completed<ServerCall>(*queue);
        if (call.is_answered) {
            done++;
            accept_call(service, *queue, call);
            continue;
        }
        call.is_answered = true;
        write_order(call.reply, read_order(call.request));
        call.writer->Finish(call.reply, grpc::Status::OK, &call);
    }
    server->Shutdown();
    queue->Shutdown();
    void *tag = nullptr;
    for (bool succeeded = false; queue->Next(&tag, &succeeded);)
        continue;
}

/* ---- The client ---- */

struct ClientCall {
    std::optional<grpc::ClientContext> context; /* gRPC needs a new one for each call. */
    bench::Order request;
    bench::Order reply;
    grpc::Status status;
    long number = 0;
};

std::unique_ptr<bench::Echo::Stub> open_stub(int port) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    const auto channel = grpc::CreateCustomChannel("ipv4:" + (loopback + std::to_string(port)),
                                                   grpc::InsecureChannelCredentials(), arguments);
    need(channel->WaitForConnected(std::chrono::system_clock::now() +
                                   std::chrono::seconds(connect_timeout_seconds)),
         "connecting");
    return bench::Echo::NewStub(channel);
}

void start_call(bench::Echo::Stub &stub, grpc::CompletionQueue &queue, ClientCall &call,
                long number) {
    figures_note_sent(number);
    call.number = number;
    write_order(call.request, order_numbered(number));
    stub.AsyncEcho(&call.context.emplace(), call.request, &queue)
        ->Finish(&call.reply, &call.status, &call);
}

void run_client(int port) {
    const auto stub = open_stub(port);
    grpc::CompletionQueue queue;
    std::vector<ClientCall> calls(window);
    long sent = 0;
    for (; sent < count && sent < window; sent++)
        start_call(*stub, queue, calls[sent], sent);
    for (long done = 0; done < count; done++) {
        auto &call = next_completed<ClientCall>(queue);
        need(call.status.ok() && order_matches(read_order(call.reply), call.number), "the echo");
        figures_note_arrived(call.number);
        if (sent < count)
            start_call(*stub, queue, call, sent++);
    }
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("Usage: grpc COUNT WINDOW RATE\n", stderr);
        return 2;
    }
    count = baseline_number(argv[1], 1, BASELINE_MAX_COUNT);
    window = baseline_number(argv[2], 1, most_window);
    need(figures_prepare(count, baseline_number(argv[3], 0, BASELINE_MAX_COUNT)), "allocating");
    run_client(baseline_start_worker(run_server));
    baseline_wait_for_worker();
    figures_print();
    return EXIT_SUCCESS;
}
