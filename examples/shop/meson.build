shop = executable(
  'shop',
  'crashes.c',
  'crowd.c',
  'customers.c',
  'main.c',
  'office.c',
  'orders.c',
  'shelves.c',
  'stock.c',
  dependencies: warren_sqlite,
)
