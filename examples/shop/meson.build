shop = executable(
  'shop',
  'customers.c',
  'main.c',
  'office.c',
  'orders.c',
  'stock.c',
  dependencies: warren,
)
