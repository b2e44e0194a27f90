shop = executable('shop', 'customers.c', 'main.c', 'orders.c', 'stock.c', dependencies: warren)
