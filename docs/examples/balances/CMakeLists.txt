cmake_minimum_required(VERSION 4.4)
project(balances LANGUAGES CXX)

find_package(windlass 0.2 REQUIRED)
add_executable(balances balances.cpp)
target_link_libraries(balances PRIVATE windlass::client)
