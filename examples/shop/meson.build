shop = executable(
  'shop',
  'crowd.c',
  'customers.c',
  'main.c',
  'office.c',
  'orders.c',
  'stock.c',
  dependencies: warren,
)
