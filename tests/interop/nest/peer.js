// Real NestJS for nest_test.py: node peer.js URL. It reads commands from standard input, one JSON
// object a line, and answers each with a line. What its event handler gets goes to standard error.
'use strict';

require('reflect-metadata');
const readline = require('node:readline');
const { Controller, Logger, Module } = require('@nestjs/common');
const { NestFactory } = require('@nestjs/core');
const {
  ClientProxyFactory, Ctx, EventPattern, MessagePattern, Payload, RmqRecordBuilder, RpcException,
  Transport,
} = require('@nestjs/microservices');
const { concat, EMPTY, ignoreElements, of, throwError, timer } = require('rxjs');

Logger.overrideLogger(false); // It writes to standard output.
const urls = [process.argv[2]];
const pause = () => timer(20).pipe(ignoreElements());
const raise = (exception) => { throw exception; };

const messageHandlers = [
  ['add', ({ a, b }) => a + b],
  ['echo', (data) => data],
  ['who', () => 'node'],
  ['nothing', () => undefined],
  ['headers', (data, context) => context.getMessage().properties.headers],
  ['fail', (data) => raise(new RpcException(data))],
  ['crash', () => raise(new TypeError('a bug'))],
  [{ role: 'math', cmd: 'sum' }, (numbers) => numbers.reduce((a, b) => a + b)],
  [7, () => 'seven'],
  ['no values', () => EMPTY],
  ['value, then end', (data) => concat(of(data), pause())],
  ['value, then error', () => concat(of(1), pause(), throwError(() => new RpcException('late')))],
  ['many values', () => of(1, 2, 3)],
];
const eventHandlers = [['note', (data) => console.error(`noted ${JSON.stringify(data)}`)]];

// Applies the decorators by hand, as TypeScript's output does.
function moduleFor(noAck) {
  class Handlers {}
  const add = (Pattern) => ([pattern, handler]) => {
    const key = JSON.stringify(pattern);
    const { prototype } = Handlers;
    prototype[key] = (data, context) => {
      if (!noAck) context.getChannelRef().ack(context.getMessage());
      return handler(data, context);
    };
    Payload()(prototype, key, 0);
    Ctx()(prototype, key, 1);
    Pattern(pattern)(prototype, key, Object.getOwnPropertyDescriptor(prototype, key));
  };
  messageHandlers.forEach(add(MessagePattern));
  eventHandlers.forEach(add(EventPattern));
  Controller()(Handlers);
  class Root {}
  Module({ controllers: [Handlers] })(Root);
  return Root;
}

const opened = new Map();

function clientFor(options) {
  const key = JSON.stringify(options);
  if (!opened.has(key)) {
    const client = ClientProxyFactory.create({ transport: Transport.RMQ, options: { urls, ...options } });
    opened.set(key, client);
  }
  return opened.get(key);
}

const collect = (observable) => new Promise((resolve) => {
  const values = [];
  observable.subscribe({
    next: (value) => values.push(value),
    error: (error) => resolve({ error }),
    complete: () => resolve({ values }),
  });
});

const payloadOf = ({ data, record }) =>
  (record ? new RmqRecordBuilder(data).setOptions(record).build() : data);

const commands = {
  async serve({ options }) {
    const service = await NestFactory.createMicroservice(moduleFor(options.noAck ?? true), {
      transport: Transport.RMQ, options: { urls, ...options }, logger: false,
    });
    opened.set(service, service);
    await service.listen();
    return {};
  },
  send: (command) => collect(clientFor(command.options).send(command.pattern, payloadOf(command))),
  emit: (command) => collect(clientFor(command.options).emit(command.pattern, payloadOf(command))),
  async close() {
    await Promise.all([...opened.values()].map((each) => each.close()));
    opened.clear();
    return {};
  },
};

(async () => {
  // Nest may close a channel before the broker has confirmed its last reply.
  process.on('unhandledRejection', (error) => error.message === 'Channel closed' || raise(error));
  process.on('SIGTERM', () => process.exit(0));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const command = JSON.parse(line);
    console.log(JSON.stringify(await commands[command.verb](command)));
  }
  process.exit(0);
})();
